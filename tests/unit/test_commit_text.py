import pytest

from kanban.core.parsing.commit_text import cleaned


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("my-pkg: add it\nBecause.\r\n\n\n\n# Why", "my-pkg: add it\n\nBecause.\n\n# Why"),
        ("Add it\n\nSigned-off-by: A <a@b>\n co-authored-BY : B\nChange-Id: I1", "Add it"),
        ("Add it\n\nSigned\u200b-off-by: A\rAcked-by: B", "Add it"),
        ("Co-authored-by: A <a@b>", ""),
        ("feat!: drop it\n\nBREAKING CHANGE: gone", "feat!: drop it\n\nBREAKING CHANGE: gone"),
        ("Add it\n\nFixes #1, and closes:\no/r#2", "Add it\n\nSee #1, and see o/r#2"),
        ("Add it, resolves https://example.invalid/1", "Add it, see https://example.invalid/1"),
        ("fix: #3 crash", "fix: see #3 crash"),
        ("Fix the \x1b[1mparser [skip ci]", "Fix the [1mparser (skip ci)"),
        ("word " * 22, f"{'word ' * 13}word\n\n{'word ' * 7}word"),
        (" \n", ""),
    ],
)
def test_an_agents_message_credits_no_one_and_closes_nothing(said, kept):
    assert cleaned(said) == kept
