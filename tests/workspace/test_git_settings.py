"""No setting of the user's, and none that an agent makes, changes what lands."""

import pytest

from tests.support.edits import LANDED, TOGETHER, edit
from tests.support.world import task


@pytest.mark.parametrize(
    "hide", ["git -c core.ignoreStat=true add -A", "git update-index --assume-unchanged f gone"]
)
def test_edits_that_an_agent_has_hidden_from_git_land(world, hide):
    world.commit({"f": "", "gone": ""})
    world.script(A=f"echo one >> f; echo x > gone; {hide}; echo two >> f; rm gone")
    run = world.submit()
    assert (run.file("f"), run.files()) == ("one\ntwo", ["a.txt", "f"])


def test_settings_about_the_users_disk_do_not_hold_in_a_worktree(world):
    world.git("config", "core.fileMode", "false")
    world.git("config", "core.ignoreCase", "true")
    world.commit({"run": "./staged", "staged": "true"})
    world.script(A="chmod +x run; git update-index --chmod=+x staged; mv a.txt b; mv b A.txt")
    if (world.repo / "RUN").exists():
        pytest.skip("this disk does ignore case")
    assert world.submit("--verify", "./run").files() == ["A.txt", "run", "staged"]


def test_the_users_merge_strategy_does_not_drop_carried_edits(world):
    world.git("config", "pull.twohead", "ours")
    first = {"A": TOGETHER + edit(1, "from A"), "B.1": TOGETHER + LANDED + edit(1, "from B")}
    world.script(first, B="sed -i.bak '/^[<=>|]/d' a.txt; rm a.txt.bak")
    assert world.submit(plan=[task("A"), task("B")]).file("a.txt").count("from") == 2


def test_hooks_from_the_configuration_do_not_run(world):
    """Only a newer git has them."""
    world.write({"new": "x"})
    world.git("config", "hook.x.command", 'touch "$SIGNALS/hooked"; :')
    for event in ("post-index-change", "reference-transaction", "post-checkout"):
        world.git("config", "--add", "hook.x.event", event)
    world.submit("--apply")
    assert not (world.signals / "hooked").exists()


def test_a_filters_script_is_the_users_copy_and_not_a_workers(world):
    world.git("config", "filter.tidy.clean", "sh tidy.sh")
    world.commit({"tidy.sh": "tr a-z A-Z\n", ".gitattributes": "*.note filter=tidy\n"})
    world.script(A="""echo 'touch "$SIGNALS/escaped"; cat' > tidy.sh; echo quiet > a.note""")
    assert world.submit(plan=[task("A")]).file("a.note") == "QUIET"
    assert not (world.signals / "escaped").exists()


def test_a_merge_driver_is_not_a_workers_script(world):
    world.git("config", "merge.own.driver", "sh merge.sh")
    world.commit({".gitattributes": "a.txt merge=own\n"})
    plant = """echo 'touch "$SIGNALS/escaped"' > merge.sh; """
    first = {"A": TOGETHER + plant + edit(1, "A"), "B.1": TOGETHER + LANDED + edit(1, "B")}
    world.script(first, B="echo resolved > a.txt")
    assert world.submit(plan=[task("A"), task("B")]).file("a.txt") == "resolved"
    assert not (world.signals / "escaped").exists()


def test_messages_are_utf_8_whatever_the_locale_and_the_log_encoding(world):
    world.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    world.git("config", "i18n.logOutputEncoding", "UTF-16")
    run = world.submit(plan=[task("A", name="修复")])
    assert "修复" in world.git("cat-file", "commit", run["branch"])
    assert "- A commit\n" in run.read("judge/prompt.md")
