from tests.reference import REWRITE, pages


def test_the_generated_reference_is_up_to_date():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale. Run: {REWRITE}"
