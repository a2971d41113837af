"""Without namespaces, commands run in the worktree's own path, under Landlock or Seatbelt."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kanban.sandbox import choice
from kanban.sandbox.place import Launch, Place
from kanban.sandbox.rules import Rules, confined
from tests.support.edits import everything_in
from tests.support.machine import needs_namespaces, needs_rules, without_namespaces
from tests.support.mock_model import codex_program
from tests.support.world import KANBAN, task

pytestmark = needs_rules
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about Landlock")


def python(code):
    return f"{shlex.quote(sys.executable)} -c {shlex.quote(code)}"


def connect(path):
    return python(f"import socket; socket.socket(socket.AF_UNIX).connect({str(path)!r})")


@pytest.fixture
def place(tmp_path):
    for name in ("project", "worktree", "home"):
        (tmp_path / name).mkdir()
    return Place(tmp_path / "worktree", tmp_path / "project", scratch=tmp_path / "scratch")


@pytest.fixture
def users_socket():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as users:
        users.bind(path := f"{folder}/s")
        users.listen()
        yield Path(path).resolve()


def passes(place, command, network=False):
    env = {"PATH": os.environ["PATH"], "HOME": str(place.project.with_name("home"))}
    launch = Launch(["/bin/sh", "-c", command], place.worktree, env)
    log = place.project.with_name("log")
    with Rules(place).command(launch, network) as confined_launch, open(log, "w") as output:
        argv, cwd, env, *_ = confined_launch
        code = subprocess.run(argv, cwd=cwd, env=env, stdout=output, stderr=output).returncode
    print(log.read_text())
    return code == 0


def with_abi(version, command, **limits):
    """Runs the command as on a kernel with an older Landlock."""
    arguments = confined(["/bin/sh", "-c", command], **limits)[4:]
    code = f"from kanban.sandbox import confine as c; c._landlock_abi = lambda: {version}; c.main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_a_run_uses_copies_of_the_dependencies_and_cannot_read_the_checkout(world):
    without_namespaces(world)
    world.commit({".gitignore": "node_modules/\n"})
    world.write({"node_modules/pad": "7\n"})
    before = everything_in(world.repo)
    world.script(A="cp node_modules/pad seen; echo 8 > node_modules/pad")
    check = (
        "grep -qx 7 seen && grep -qx 7 node_modules/pad && git log --oneline | grep 'A commit'"
        f" && ! cat '{world.repo}/a.txt' && ! rm '{world.repo}/node_modules/pad'"
    )
    run = world.submit("--verify", check, "--max-rounds", 0, plan=[task("A")])
    assert run.files() == [".gitignore", "a.txt", "seen"]
    assert everything_in(world.repo) == before


def test_with_no_sandbox_at_all_submit_refuses(world):
    without_namespaces(world)
    code = "import sys; from kanban.cli.main import main; sys.executable = '/usr/bin/false'; main()"
    argv = [sys.executable, "-c", code, "submit", "--task", "x", "--verify", "true"]
    done = subprocess.run(argv, cwd=world.repo, env=world.env, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Landlock or Seatbelt cannot be used" in done.stderr and "--no-sandbox" in done.stderr


def test_a_command_writes_only_where_it_should(place, tmp_path):
    (tmp_path / "home/file").write_text("mine")
    (opened := tmp_path / "opened").mkdir()
    own = f'. "$TMPDIR" "$UV_CACHE_DIR" "$npm_config_cache" "$GOCACHE" "$CARGO_HOME" {opened}'
    write = f'set -e; for to in {own}; do mkdir -p "$to/a"; touch "$to/x"; ln "$to/x" "$to/a"; done'
    assert passes(place._replace(writable=[opened]), f"{write}; echo > /dev/null > /dev/stderr")
    empty = python("import os; os.truncate(os.environ['HOME'] + '/file', 0)")
    for command in ("echo > ~/file", "rm ~/file", empty, "ln ~/file", "touch ../project/x"):
        assert not passes(place, command)
    assert passes(place, "grep -qx mine ~/file")


def test_a_link_does_not_reveal_the_checkout(place, tmp_path):
    (place.project / "code").write_text("old")
    (tmp_path / "link").symlink_to(place.project)
    assert not passes(place, "cat ../link/code")


def test_ordinary_programs_work(place):
    threads = "import asyncio, time; asyncio.run(asyncio.to_thread(time.sleep, 0.01))"
    others = "import multiprocessing; multiprocessing.Lock()"
    assert passes(place, f"{python(threads)} && {python(others)}")
    assert passes(place, 'test -z "$( (yes | head -0) 2>&1)" -a ${#TMPDIR} -lt 20')


@on_linux
def test_the_users_terminals_can_be_neither_read_nor_written(place):
    leader, follower = os.openpty()
    with open(leader), open(follower):
        assert not passes(place, f"echo > {os.ttyname(follower)}")
        assert not passes(place, f"true < {os.ttyname(follower)}")


@on_linux
@pytest.mark.slow
def test_a_check_that_needs_a_terminal_stops_the_run_and_says_how_to_get_one(world):
    without_namespaces(world)
    world.commit({"check.py": "import os\nos.openpty()\n"})
    run = world.submit("--verify", f"{sys.executable} check.py", plan=[task("A")], code=1)
    assert "--expose /dev/pts" in " ".join(step["command"] for step in run["next"])
    assert run.do("retry", "--expose", "/dev/pts", "--watch")["passed"]


def test_the_users_servers_are_reached_only_with_the_network(place):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        for code in (
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        ):
            command = python(f"import socket; {code}")
            assert not passes(place, command)
            assert passes(place, command, network=True)


@on_linux
def test_the_users_sockets_are_out_of_reach_unless_exposed(place, users_socket):
    for network in (False, True):
        assert not passes(place, connect(users_socket), network)
    assert passes(place._replace(writable=[users_socket]), connect(users_socket))


@on_linux
def test_the_same_holds_where_landlock_cannot_tell_sockets_apart(users_socket):
    assert "PermissionError" in with_abi(4, connect(users_socket), network=True).stderr
    assert with_abi(4, connect(users_socket), writable=[users_socket]).returncode == 0
    assert with_abi(4, python("import socket; socket.socketpair()")).returncode == 0


@on_linux
def test_a_landlock_that_cannot_protect_files_is_refused():
    done = with_abi(2, "echo ran")
    assert (done.returncode, done.stdout) == (1, "") and "Linux 6.2" in done.stderr


def test_a_command_cannot_end_the_users_processes(place):
    import nono_py

    if sys.platform == "linux" and not nono_py.detect_abi().has_scoping:
        pytest.skip("Landlock confines signals from Linux 6.12")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as own:
        assert passes(place, f"sleep 60 & kill $! && ! kill -9 {own.pid}")
        assert own.poll() is None


def test_what_the_user_has_downloaded_can_be_read_but_not_changed(place, tmp_path):
    (place.worktree / "Cargo.toml").touch()
    crate = tmp_path / "home/.cargo/registry/cache/site/a.crate"
    crate.parent.mkdir(parents=True)
    crate.write_text("mine")
    use = 'cd "$CARGO_HOME/registry/cache/site" && grep mine a.crate && touch b.crate'
    assert passes(place, f"{use} && ! (echo > a.crate)")
    assert os.listdir(crate.parent) == ["a.crate"]


@needs_namespaces
def test_codex_is_refused_where_its_own_sandbox_cannot_start(world):
    world.env["KANBAN_CODEX_BIN"] = codex_program()
    forbidding = [choice.find_bubblewrap().bwrap, "--unshare-user", "--disable-userns"]
    for command in (["submit", "--task", "x"], ["doctor"]):
        argv = [*forbidding, "--dev-bind", "/", "/", "--", *KANBAN, *command]
        done = subprocess.run(argv, cwd=world.repo, env=world.env, capture_output=True, text=True)
        assert done.returncode and "needs user namespaces" in done.stdout + done.stderr
    assert not list(world.runs_dir.glob("run_*"))


def test_the_version_of_pnpm_that_the_user_has_fetched_is_there(place, tmp_path):
    (fetched := tmp_path / "home/.local/share/pnpm/.tools/pnpm/10.1.0").mkdir(parents=True)
    (fetched / "pnpm").touch()
    assert passes(place, 'cd "$PNPM_HOME/.tools/pnpm" && cat 10.1.0/pnpm && mkdir 11.0.0')
    assert os.listdir(fetched.parent) == ["10.1.0"]
