"""Bad input, settings, and what reaches the terminal."""

import json
import re
import sys

import pytest

from kanban import __version__
from tests.support.terminal import Terminal
from tests.support.world import reply, say, task, verdict


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ([], "empty_task", "--task"),
        (["--task", " \n"], "empty_task", "empty"),
        (["--task", "x", "--task-file", "-"], "bad_usage", "not both"),
        (["--task-file", "nowhere.md"], "unreadable_file", "nowhere.md"),
        (["--task-file", "/dev/zero"], "too_long", "limit"),
        (["--task", "x", "--workspace", "a.txt"], "bad_workspace", "not a directory"),
        (["--task", "x", "--workspace", "nowhere"], "bad_workspace", "does not exist"),
        (["--task", "x", "--codex-bin", "no-such-codex"], "agent_not_found", "no-such-codex"),
        (["--task", "x", "--max-parallel", "0"], "bad_setting", "--max-parallel"),
        (["--task", "x", "--max-parallel", "many"], "bad_usage", "--max-parallel"),
        (["--task", "x", "--timeout", "soon"], "bad_setting", "45s, 20m or 2h"),
        (
            ["--task", "x", "--worker-sandbox", "readonly"],
            "bad_setting",
            "did you mean 'read-only'",
        ),
        (["--task", "x", "--copy", "../secrets"], "bad_setting", "inside the workspace"),
        (["--task", "x", "--plan", "a.txt"], "invalid_plan", "line 1"),
        (["--task", "x", "--runs-dir", "a.txt/runs"], "bad_runs_dir", "a.txt"),
        (["--task", "x", "--verify", ""], "bad_setting", "empty"),
        (["--tsak", "x"], "bad_usage", "--task"),
    ],
)
def test_bad_input_is_one_sentence_and_creates_nothing(world, args, code, words):
    error = world.error("submit", *args, code=2)
    assert (error["code"], words in error["message"]) == (code, True)
    assert world.cli("submit", *args, code=2).count("\n") == 1
    assert not list(world.runs_dir.glob("*"))
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_task_file_from_windows_reads_as_a_clean_one(world):
    path = world.root / "task.md"
    path.write_bytes("\ufeff\r\n# 修复 login\r\n\r\nDetails.\r\n".encode())
    run = world.json("submit", "--task-file", path, "--no-auto")["run"]
    assert run["label"] == "修复 login"
    assert (
        world.runs_dir / run["runId"] / "task.md"
    ).read_bytes() == "# 修复 login\n\nDetails.\n".encode()
    for encoding in ("utf-16", "utf-16-le", "gbk"):
        path.write_bytes("修复 login".encode(encoding))
        assert "save it as UTF-8" in world.error("submit", "--task-file", path, code=2)["message"]


def test_runs_are_found_by_any_unique_part_and_changes_need_one(world):
    assert world.error("status", code=2)["code"] == "run_not_found"
    first, second = world.submit("--no-auto"), world.submit("--no-auto")
    assert world.json("status")["run"]["runId"] == second.id
    assert (
        json.loads(world.cli("status", first.id[-6:].upper(), "--json"))["run"]["runId"] == first.id
    )
    assert world.error("status", "do-the-job", code=2)["code"] == "ambiguous_run"
    for part in ("../home", "", "zzz"):
        assert world.error("stop", part, code=2)["code"] == "run_not_found"
    assert world.error("stop", code=2)["code"] == "bad_usage"


def test_flag_beats_environment_beats_workspace_beats_user(world):
    def retries(*args):
        return world.submit("--no-auto", *args, plan=[task("A")]).state()["settings"]["maxRetries"]

    world.write({".kanban/config.toml": "max_retries = 5\n"}, world.home)
    assert retries() == 5
    world.write({".kanban/config.toml": "\ufeffMax-Retries = '4'\r\n"})
    assert retries() == 4
    world.env["KANBAN_AUTO_MAX_RETRIES"] = "3"
    assert retries() == 3
    assert retries("--max-retries", 0) == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("verfy = 'make'", "did you mean 'verify'?"),
        ("verify = make", "line 1"),
        ("verify = [1]", "verify"),
        ("codex_bin = './evil'", "can be set only in"),
    ],
)
def test_a_bad_config_names_the_cause(world, text, words):
    world.write({".kanban/config.toml": text})
    assert words in world.error("submit", "--task", "x", code=2)["message"]


def test_printed_commands_name_a_runs_directory_that_is_not_the_default(world):
    run = world.submit("--no-auto", "--runs-dir", world.root / "my runs")
    assert run["next"][0]["command"] == f"kanban plan {run.short} --runs-dir '{world.root}/my runs'"


def test_text_from_agents_stays_text(world):
    nasty = "\x1b]0;owned\x07[bold red]x[/nope]\x9b2J\u202e"
    world.script(
        planner=reply({"summary": nasty, "tasks": [task("A", name=nasty, prompt=nasty)]}),
        A=f"{say(nasty)}; touch '{nasty.replace('/', '')}'",
        judge=verdict("failed", nasty, file=nasty),
    )
    outputs = [world.cli("submit", "--task", nasty, "--max-rounds", 0, code=1)]
    outputs += [
        world.cli(c, code=None) for c in ("runs", "status", "result", "plan", "logs", "events")
    ]
    for output in [*outputs, world.cli("diff", "--stat")]:
        assert "[bold red]x[" in output
        assert not set(output) & set("\x1b\x07\x9b\u202e")


def test_logs_follow_a_task_through_its_attempts(world):
    world.script({"A.1": f"{say('first')}; await go; {say('second')}; exit 1", "A.2": say("third")})
    run = world.submit("-d", plan=[task("A")])
    with world.start("logs", run.id, "A", "--follow") as process:
        next(line for line in process.stdout if line == "first\n")
        world.signal("go")
        rest = process.stdout.read().split("\n")
    assert [line for line in rest if line.isalpha()] == ["second", "third"]
    [only] = world.json("logs", run.id, "A", "--attempt", 1, "--tail", 1)["logs"]
    assert [each["text"] for each in only["activity"]] == ["second"]


def test_followed_logs_in_json_have_one_entry_for_each_attempt(world):
    world.script(A=f"signal begun; {say('first')}; sleep 1; {say('second')}")
    run = world.submit("-d", plan=[task("A")])
    world.await_signal("begun")
    [only] = world.json("logs", run.id, "A", "--follow")["logs"]
    said = [each["text"] for each in only["activity"] if each["kind"] == "message"]
    assert said == ["first", "second"]


def test_result_copies_to_the_clipboard_or_says_why_not(world):
    world.submit()
    if sys.platform == "linux":
        assert world.error("result", "--copy")["code"] == "no_clipboard"
    for name in ("xclip", "pbcopy"):
        world.write({name: '#!/bin/sh\ncat > "$SIGNALS/clipboard"\n'}, world.scripts)
        (world.scripts / name).chmod(0o755)
    world.cli(
        "result",
        "--copy",
        env=world.env | {"DISPLAY": ":0", "PATH": f"{world.scripts}:{world.env['PATH']}"},
    )
    assert "It passed." in (world.signals / "clipboard").read_text()


def test_help_fits_a_screen_and_every_command_has_its_own(world):
    from kanban.cli.app import COMMANDS

    text = world.cli("--help")
    assert text.count("\n") <= 24
    for name in COMMANDS:
        assert name in text
        assert "--json" in world.cli(name, "--help")
    assert world.cli("--version") == f"kanban {__version__}\n"
    assert "did you mean 'status'" in world.cli("stats", code=2)


def test_the_shell_completes_commands_and_runs(world):
    run = world.submit("--no-auto")
    for words, expected in (("kanban sub", "submit"), ("kanban status run_", run.id)):
        env = {
            "_KANBAN_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert world.cli(env=world.env | env).split() == [expected]


def test_without_a_run_a_command_takes_the_latest_of_this_project(world):
    (world.root / "other").mkdir()
    elsewhere = world.submit("--workspace", world.root / "other")
    assert world.json("status")["run"]["runId"] == elsewhere.id
    world.write({"draft.txt": "so that landing needs a proof of its own"})
    here = world.submit("--verify", "true")
    assert world.json("land", here.id)["runs"][0]["provedBy"]
    world.submit("--workspace", world.root / "other")
    assert world.json("status")["run"]["runId"] == here.id


def test_the_log_of_a_command_that_failed_ends_with_its_exit_code(world):
    run = world.submit("--verify", "exit 7", "--max-rounds", "0", code=1)
    assert "[exit code 7 after " in world.cli("logs", run.id, "check")


def test_a_note_on_a_terminal_breaks_between_words_and_keeps_a_command_whole(world):
    world.commit({"Makefile": "test:\n\ttrue\n"})
    with Terminal(world, "submit", "--task", "x", "--no-auto", columns=40) as terminal:
        assert terminal.exit_code() == 0
    lines = [
        "kanban: No check is set, so the work",
        "will not be tested. Run `kanban init`,",
        "or add: --verify 'make test'",
    ]
    assert "\r\n".join(lines) in terminal.seen


@pytest.mark.slow
def test_a_new_user_is_told_where_to_start(world):
    assert world.cli() == world.cli("--help") == world.cli("help")
    assert world.cli("help", "land") == world.cli("land", "--help")
    assert "kanban submit" in world.cli("runs")
    assert all(name in world.cli("workflow") for name in ("dev-team", "factory"))
    assert world.error("status", code=2)["code"] == "run_not_found"


@pytest.mark.slow
def test_a_diff_on_a_terminal_has_colours_but_none_of_an_agents_control_characters(world):
    world.script(A=r"printf 'new\033[2J\n' >> a.txt")
    run = world.submit(plan=[task("A")])
    with Terminal(world, "diff", run.id) as terminal:
        assert terminal.exit_code() == 0
    assert "\x1b[32m+new\ufffd[2J" in terminal.seen


@pytest.mark.slow
def test_the_history_has_a_sentence_for_each_thing_that_a_user_did(world):
    world.script({"A.1": reply({"outcome": "blocked", "summary": "Which port?"})})
    world.script({"A.2": "signal working; await never"})
    run = world.submit("--no-auto", plan=[task("A")])
    run.do("auto", code=None).do("tell", "Port 80.")
    world.await_signal("working")
    run.do("pause").do("stop").do("resume").finish()
    world.commit({"b.txt": "newer"})
    run.do("update", "--watch").do("rename", "Another name").do("apply")
    world.cli("land", run.id)
    run.do("archive")
    history = world.cli("events", run.id)
    words = "Which port?|Port 80.|paused|stop|resumed|Another name|applied|landed on main|archived"
    assert re.search(".*".join(map(re.escape, words.split("|"))), history, re.DOTALL)
