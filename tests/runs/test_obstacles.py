"""A failure that the sandbox caused names its setting, and the command that it offers works."""

import shlex
import socket
import sys
from tempfile import TemporaryDirectory

import pytest

from tests.support.machine import needs_namespaces, needs_rules, without_namespaces
from tests.support.suite import CHECK, add_suite, ruling
from tests.support.world import task

NO_DNS = "echo 'curl: (6) Could not resolve host: example.invalid'"


def connect(family, address):
    code = f"from socket import *; socket({family}).connect({address!r})"
    return (
        f"{shlex.join([sys.executable, '-c', code])} 2>&1 | sed {shlex.quote(f's|$| {address}|')}"
    )


def stuck(world, *args, plan=None, cause):
    run = world.submit(*args, plan=plan or [task("A")], code=1)
    assert (run["status"], run["situation"]["causes"]) == ("batch_blocked", [cause])
    assert world.starts() == ["A"]
    return run


def follow(run, word):
    command = next(step["command"] for step in run["next"] if word in step["command"])
    _, name, _, *arguments = shlex.split(command)
    return run.do(name, *arguments, "--watch")


def test_a_server_on_the_users_loopback(world, kind):
    with socket.create_server(("127.0.0.1", 0)) as server:
        check = connect("AF_INET", server.getsockname())
        run = stuck(world, "--verify", check, cause="loopback" if kind == "rules" else "port")
        assert follow(run, "--network")["passed"]
    [used] = run.answer["result"]["sandboxes"]
    assert (used["kind"], used["network"], used["expose"]) == (kind, True, [str(world.signals)])
    assert "given access to the network" in world.cli("result", run.id, "--markdown")


def test_a_hidden_key_of_the_users(world, kind):
    world.write({".ssh/id": "PRIVATE KEY"}, world.home)
    fetch = "grep -q KEY ~/.ssh/id || { echo 'Permission denied (publickey).'; exit 1; }"
    run = stuck(world, "--network", "--verify", fetch, cause="secret")
    assert follow(run, ".ssh/id")["passed"]


def test_withheld_variables(world, kind):
    world.env |= {"A_TOKEN": "a", "B_KEY": "b", "C_TOKEN": "c"}
    world.commit({"check": 'echo "setenv(\'C_TOKEN\')"; : "${A_TOKEN:?}"'})
    run = stuck(world, "--verify", 'sh check && test "$B_KEY"', cause="variable")
    assert follow(run, "--expose env:A_TOKEN --expose env:B_KEY")["passed"]
    assert "C_TOKEN" not in world.cli("result", run.id)


def test_doctor_and_an_excused_failure_name_the_obstacle_too(world):
    world.env["A_TOKEN"] = "a"
    add_suite(world, "".join(f"t{n} true\n" for n in range(20)) + "red : ${A_TOKEN:?}\n")
    world.script(judge=ruling("accepted", "a::red"))
    run = world.submit(*CHECK)
    for args in ("result", run.id), ("doctor", *CHECK), ("doctor", "--verify", ": ${A_TOKEN:?}"):
        assert "withholds the secret in A_TOKEN" in " ".join(world.cli(*args, code=None).split())


@pytest.mark.parametrize(
    ("name", "login", "error"),
    [
        (".npmrc", "_authToken=sesame", "npm error code E401"),
        (".netrc", "machine p.invalid password sesame", "HTTP error 401 for https://p.invalid/a"),
        ("PIP_INDEX_URL", "https://me:sesame@p.invalid", "User for p.invalid: EOFError"),
    ],
)
def test_a_login_to_a_registry(world, kind, name, login, error):
    if name.isupper():
        world.env[name] = login
    else:
        world.write({name: login}, world.home)
    world.commit({"fetch": f"(env; cat ~/{name}) 2>&- | grep sesame || {{ echo {error}; false; }}"})
    run = world.submit("--setup", "sh fetch", "--verify", "true", plan=[task("A")], code=1)
    assert follow(run, name)["passed"]


def test_a_socket_of_the_users(world, kind):
    with TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/docker.sock")
        server.listen()
        check = f"{connect('AF_UNIX', path)} || {{ echo Cannot connect to unix://{path}.; false; }}"
        run = world.submit("--verify", check, plan=[task("A")], code=1)
        assert follow(run, "retry")["passed"]
    assert "fix" not in world.starts()


@needs_rules
def test_a_write_outside_the_worktree(world):
    without_namespaces(world)
    (folder := world.root / "shared data").mkdir()
    run = stuck(
        world, "--verify", f"mkdir -p '{folder}/new/deep' && touch '{folder}/x'", cause="write"
    )
    assert follow(run, "--expose")["passed"]
    assert (folder / "x").exists()


@needs_namespaces
def test_a_set_up_that_removes_a_dependency_folder(world):
    world.commit({".gitignore": "node_modules/\n", "package.json": "{}"})
    world.write({"node_modules/pad/index.js": ""})
    run = world.submit(
        "--setup", "rm -rf node_modules", "--verify", "true", plan=[task("A")], code=1
    )
    assert (run["situation"]["causes"], world.starts()) == (["mount"], [])
    assert follow(run, "--no-sandbox")["passed"]
    assert [used["kind"] for used in run.answer["result"]["sandboxes"]] == ["none"]
    assert (world.repo / "node_modules/pad/index.js").exists()


def test_a_tasks_own_check_keeps_its_edits_and_costs_no_retry(world, kind):
    world.script({"A.2": "true"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        check = f"{connect('AF_INET', server.getsockname())} >/dev/null || {{ {NO_DNS}; false; }}"
        run = stuck(world, plan=[task("A", verify=[check])], cause="network")
        assert follow(run, "--network").file("A.out") == "A"
    assert run.endings("A") == ["needs_setting", "ok"]


@needs_namespaces
def test_a_refused_connection_that_no_server_of_the_users_explains_goes_to_a_fixer(world):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        world.script(fix="touch fixed")
        check = f"test -f fixed || {connect('AF_INET', unused.getsockname())}"
        assert world.submit("--verify", check, plan=[task("A")])["passed"]


def test_the_user_can_send_it_to_a_fixer_and_is_not_asked_again(world, kind):
    world.script({"fix": "touch almost", "fix-2": "touch fixed"})
    check = f"test -f fixed || {{ {NO_DNS}; ls; false; }}"
    run = stuck(world, "--verify", check, cause="network")
    assert world.error("mark-completed", run.id, "check")["code"] == "not_a_worker"
    assert follow(run, "mark-completed")["passed"]
    assert "Could not resolve host" in run.read("workers/fix/prompt.md")
    assert (world.starts(), run.flags()) == (["A", "fix", "fix-2", "judge"], [])


def test_a_pipe_that_its_reader_closed_is_the_commands_fault(world):
    run = stuck(world, "--verify", "yes | head -1", cause="pipe")
    assert run.do("retry", "--verify", "set +o pipefail; yes | head -1", "--watch")["passed"]


@needs_rules
def test_a_server_of_supertests_that_could_not_listen(world):
    without_namespaces(world)
    said = shlex.quote("TypeError: Cannot read properties of null (reading 'port')")
    assert "--network" in str(
        stuck(world, "--verify", f"echo {said}; false", cause="loopback").answer
    )
