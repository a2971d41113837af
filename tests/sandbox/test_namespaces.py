"""With namespaces, a run sees the project as the user does, and can harm nothing of theirs."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kanban.sandbox import choice
from tests.support.edits import everything_in
from tests.support.flows import save
from tests.support.machine import needs_namespaces
from tests.support.world import program, task

pytestmark = needs_namespaces
PLAN = [task("A")]


def python(code):
    return f"{shlex.quote(sys.executable)} -c {shlex.quote(code)}"


def passes(world, check, *flags):
    run = world.submit("--verify", check, "--max-rounds", 0, *flags, plan=PLAN, code=None)
    return run["verdict"] == "passed"


def test_the_project_is_at_its_own_path_with_the_users_dependencies(world):
    world.commit({".gitignore": "dist/\n", "packages/ui/index.js": ""})
    installed = {"node_modules/pad": "7\n", "packages/ui/node_modules/x": "", "env/pyvenv.cfg": ""}
    world.write(installed | {"env/.gitignore": "*\n", "dist/old.js": ""})
    world.env["ROOT"] = str(world.repo)
    before = everything_in(world.repo)
    world.script(A='cd "$ROOT"; cp node_modules/pad seen; echo 8 > node_modules/pad; pwd -P > at')
    check = (
        'cd "$ROOT" && grep -qx 7 seen && grep -qx 7 node_modules/pad && rm node_modules/pad'
        " && test -e packages/ui/node_modules/x -a -e env/pyvenv.cfg -a ! -e dist"
        " && git log --oneline | grep 'A commit' && git fsck"
    )
    run = world.submit("--verify", check, plan=PLAN)
    assert run.file("at") == str(world.repo)
    assert everything_in(world.repo) == before


def test_a_subfolder_and_a_sibling_are_where_they_belong(world):
    world.commit({"app/main": ""})
    world.write({"library/version": "3\n"}, world.root)
    check = (
        f'test "$PWD" = {shlex.quote(str(world.repo / "app"))} && grep -qx 3 ../../library/version'
    )
    assert passes(world, check, "--workspace", world.repo / "app")


def test_what_set_up_installs_reaches_agents_and_checks_but_not_the_user(world):
    world.write({"node_modules/old": ""})
    world.write({".cache/tool/old": "", "envs/one/old": ""}, world.home)
    world.env["VIRTUAL_ENV"] = str(world.home / "envs/one")
    places = 'node_modules ~/.cache/tool "$VIRTUAL_ENV"'
    setup = f'for place in {places}; do rm "$place/old"; touch "$place/new"; done'
    look = f'for place in {places}; do test "$(ls "$place")" = new || exit 1; done'
    world.script(A=f"{look}; touch done")
    assert passes(world, look, "--setup", setup)
    for place in (world.repo / "node_modules", world.home / ".cache/tool", world.home / "envs/one"):
        assert os.listdir(place) == ["old"]


def test_a_check_changes_nothing_outside_its_worktree(world):
    world.write({".bashrc": "mine\n"}, world.home)
    world.write({"neighbour/file": "mine\n"}, world.root)
    targets = '~/.bashrc ../neighbour/file .git/borrowed/config "$KANBAN_ATTEMPT_DIR/../../task.md"'
    meddle = f'umount -l "$PWD"; for file in {targets}; do echo theirs >> "$file"; done; true'
    assert passes(world, f"({meddle}) || true")
    changed = [world.home / ".bashrc", world.root / "neighbour/file", world.repo / ".git/config"]
    for path in [*changed, *world.runs_dir.glob("*/task.md")]:
        assert "theirs" not in path.read_text()


def test_a_worker_cannot_alter_an_agent_that_is_installed_in_the_project(world):
    installed = world.repo / "node_modules/agent.sh"
    world.write({"node_modules/agent.sh": Path(world.env["KANBAN_CODEX_BIN"]).read_text()})
    installed.chmod(0o755)
    world.env["KANBAN_CODEX_BIN"] = str(installed)
    world.script(A="rm node_modules/agent.sh", B="test ! -e node_modules/agent.sh && touch done")
    run = world.submit("--max-parallel", 1, plan=[task("A"), task("B", "A")])
    assert run.files() == ["a.txt", "done"]


def test_a_check_cannot_end_the_users_processes(world):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as own:
        assert passes(world, f"! kill -9 {own.pid}")
        assert own.poll() is None


def test_a_check_has_a_loopback_of_its_own(world):
    with socket.create_server(("127.0.0.1", 0)) as users:
        address = users.getsockname()
        own = f"import socket; s = socket.create_server({address}); socket.create_connection({address})"
        connect = python(f"import socket; socket.create_connection({address})")
        assert passes(world, f"{python(own)} && ! {connect}")
        assert passes(world, connect, "--network")
        assert passes(world, "true", "--setup", connect)


@pytest.mark.parametrize("where", ["/tmp", "/run", "/var/tmp", "home", "checkout"])
def test_the_users_sockets_are_out_of_reach_unless_exposed(world, where):
    parent = {"home": world.home, "checkout": Path(__file__).parent}.get(where, where)
    if not os.access(parent, os.W_OK) or len(str(parent)) > 88:
        pytest.skip(f"no socket can be made in {parent}")
    with tempfile.TemporaryDirectory(dir=parent) as folder, socket.socket(socket.AF_UNIX) as users:
        users.bind(path := f"{folder}/s")
        users.listen()
        world.env["AGENT_SOCKET"] = path
        connect = python(f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})")
        assert passes(world, f"! {connect}", "--network")
        assert passes(world, connect, "--expose", "$AGENT_SOCKET")


def test_the_dependencies_of_a_package_that_is_gone_are_not_overlaid(world):
    world.commit({"package/index.js": ""})
    world.write({"package/node_modules/x": ""})
    world.script(A="rm package/index.js")
    assert passes(world, "test ! -e package")


def test_checks_of_a_run_in_place_are_confined_too(world):
    check = "touch made; ! touch .git/hooks/pre-commit; touch ~/outside"
    assert passes(world, check, "--in-place")
    assert (world.repo / "made").exists()
    assert not (world.repo / ".git/hooks/pre-commit").exists()
    assert not (world.home / "outside").exists()


def test_the_runs_directory_can_be_inside_the_project(world):
    world.env["KANBAN_RUNS_DIR"] = str(world.repo / "runs")
    world.script(A='echo note > "$KANBAN_OUTPUT_DIR/note"; touch done')
    run = world.submit("--verify", 'test -e "$KANBAN_OUTPUT_DIR/../A/note"', plan=PLAN)
    assert run.files() == ["a.txt", "done"]


def test_an_artifact_can_be_in_a_folder_that_would_be_overlaid(world):
    world.commit({"Cargo.toml": "", ".gitignore": "target/\n"})
    world.write({"target/app": "old"})
    world.script(A="mkdir -p target; printf new >> target/app")
    run = world.submit(plan=[task("A", expectedArtifacts=["target/app"])])
    assert (run.dir / "workers/A/artifacts/target/app").read_text() == "new"


def test_a_home_that_is_a_repository_is_not_covered(world):
    world.git("init", "-q", cwd=world.home)
    world.commit({".gitignore": "*\n!.gitignore\n!.bashrc\n", ".bashrc": ""}, world.home)
    assert passes(world, "touch made && test -e ~/.gitconfig", "--workspace", world.home)
    assert not (world.home / "made").exists()


@pytest.mark.parametrize(("flags", "expected"), [([], "1"), (["--network"], "")])
def test_tools_are_told_when_there_is_no_network(world, flags, expected):
    world.script(A='echo "$UV_OFFLINE" > seen')
    check = f'test "$UV_OFFLINE" = "{expected}" && test "$(cat seen)" = "{expected}"'
    assert passes(world, check, "--setup", 'test -z "$UV_OFFLINE"', *flags)


def test_a_stage_that_writes_to_the_home_fails_and_names_the_setting(world):
    (site := world.home / "site").mkdir()
    stages = [{"id": "publish", "run": 'cp a.txt "$HOME/site/"'}]
    run = world.submit("--workflow", save(world, {"name": "one", "stages": stages}), code=None)
    assert not os.listdir(site) and str(site) in str(run["next"])
    assert run.do("retry", "--expose", site, "--watch")["status"] == "completed"
    assert os.listdir(site) == ["a.txt"]


def test_a_closed_pipe_ends_its_writer_as_usual(world):
    assert passes(world, 'yes | head -1 || test "${PIPESTATUS[0]}" = 141')


def test_a_mount_that_appears_later_is_noticed(tmp_path):
    (tmp_path / "disk").mkdir()
    code = f"""import os, pathlib; from kanban.sandbox.host import can_overlay
folder = pathlib.Path({str(tmp_path.resolve())!r})
before = can_overlay(folder)
os.system(f"mount -t tmpfs none {{folder}}/disk")
print(before, can_overlay(folder))"""
    argv = [program("unshare"), "--map-root-user", "--mount", sys.executable, "-c", code]
    done = subprocess.run(argv, capture_output=True, text=True)
    if "not permitted" in done.stderr or "denied" in done.stderr:
        pytest.skip("only bubblewrap may make namespaces here")
    assert done.stdout == "True False\n"


def test_what_the_user_builds_during_a_run_does_not_stand_in_for_its_code(world):
    world.commit({"Cargo.toml": "", ".gitignore": "target/\n"})
    world.write({"target/debug/deps/old": ""})
    first = 'test -e target/debug/deps/old; touch "$SIGNALS/first"; until test -e "$SIGNALS/built"; do sleep 0.02; done'
    first = f'[ "$KANBAN_STAGE" != "(trial)" ] || exit 0; {first}'
    checks = ("--verify", first, "--verify", "test ! -e target/debug/deps/new")
    run = world.submit("-d", "--max-rounds", 0, *checks, plan=PLAN)
    world.await_signal("first")
    world.write({"target/debug/deps/new": ""})
    world.signal("built")
    assert run.finish()["passed"]


def test_a_bubblewrap_that_is_killed_while_it_is_tried_is_tried_again(tmp_path):
    wrapper, real = tmp_path / "bwrap", choice.find_bubblewrap().bwrap
    wrapper.write_text(f'#!/bin/sh\nmkdir "$0.tried" && kill -9 $$\nexec "{real}" "$@"\n')
    wrapper.chmod(0o755)
    code = "from kanban.sandbox import choice; print(choice.find_bubblewrap().bwrap)"
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == f"{wrapper}\n"
    )
