"""`install` runs once for each state of the lock files, and no run can spoil its result."""

import json
import shlex
import sys

import pytest

from kanban.workspace import generated, installs
from kanban.workspace.installs import Installed, Installs
from tests.support.machine import needs_namespaces, needs_rules, without_namespaces
from tests.support.world import program, task

PLAN = [task("A")]
SCRIPT = 'echo ran >> "$SIGNALS/installs"\nmkdir node_modules\ncp deps.lock node_modules/version\n'
INSTALL = ("--install", "sh -e install.sh")


@pytest.fixture(autouse=True)
def project(world):
    world.commit({".gitignore": "node_modules/\n", "deps.lock": "1\n", "install.sh": SCRIPT})


def times_installed(world):
    path = world.signals / "installs"
    return len(path.read_text().split()) if path.exists() else 0


def has_version(number):
    return "--verify", f"grep -qx {number} node_modules/version", "--max-rounds", 0


def test_workers_checks_and_a_later_run_share_one_install(world):
    world.script(worker='cp node_modules/version "$KANBAN_TASK_ID"; echo 9 > node_modules/version')
    for _ in range(2):
        run = world.submit(*INSTALL, *has_version(1), plan=[task("A"), task("B"), task("C")])
        assert [run.file(name) for name in "BC"] == ["1", "1"]
    assert times_installed(world) == 1
    assert not (world.repo / "node_modules").exists()


def test_the_users_dependencies_serve_until_a_lock_file_changes(world):
    world.write({"node_modules/version": "own\n"})
    world.submit(*INSTALL, *has_version("own"), plan=PLAN)
    assert times_installed(world) == 0
    world.script(A="echo 2 > deps.lock")
    world.submit(*INSTALL, *has_version(2), plan=PLAN)
    assert times_installed(world) == 1
    assert (world.repo / "node_modules/version").read_text() == "own\n"


def test_code_that_an_agent_wrote_does_not_shape_the_result(world):
    world.script(A="echo 2 > deps.lock; echo 'echo 9 > node_modules/version' >> install.sh")
    world.submit(*INSTALL, *has_version(2), plan=PLAN)


def test_an_install_that_needs_the_runs_code_serves_only_that_commit(world):
    world.commit({"install.sh": f"{SCRIPT}grep -qx 1 deps.lock || cp new node_modules/version\n"})
    for version in (7, 8):
        world.script(A=f"echo 2 > deps.lock; echo {version} > new")
        world.submit(*INSTALL, *has_version(version), plan=PLAN)


def test_what_install_builds_is_made_again_from_each_worktrees_code(world):
    build = "mkdir -p node_modules client; cp a.txt client/built"
    world.commit({".gitignore": "node_modules/\nclient/\n", "a.txt": "old\n"})
    world.script(A="cp client/built seen; echo new > a.txt")
    check = "--verify", "cmp a.txt client/built", "--max-rounds", 0
    assert world.submit("--install", build, *check, plan=PLAN).file("seen") == "old"


def test_lock_files_and_metadata_are_cached_and_leftovers_cause_no_second_install(world):
    made = "mkdir -p p.egg-info .husky/_ build/bdist.x; touch p.egg-info/A _version.py uv.lock"
    world.commit({"install.sh": f"{SCRIPT}{made}\n"})
    world.script(A="touch done")
    run = world.submit(*INSTALL, "--verify", "ls p.egg-info/A _version.py uv.lock", plan=PLAN)
    assert run.files() == [".gitignore", "a.txt", "deps.lock", "done", "install.sh"]
    assert times_installed(world) == 1


def test_a_projects_own_script_runs_even_with_the_users_dependencies(world):
    program("npm")
    scripts = {"prepare": "cp a.txt node_modules/client"}
    world.commit({"package.json": json.dumps({"scripts": scripts})})
    world.write({"node_modules/client": "stale", "node_modules/version": "own\n"})
    world.env["npm_config_update_notifier"] = "false"
    world.script(A="echo new > a.txt")
    check = "--verify", "cmp a.txt node_modules/client"
    world.submit("--install", "npm ci --offline", *check, *has_version("own"), plan=PLAN)


@pytest.mark.parametrize(
    ("command", "packages", "expected"),
    [
        ("npm ci", {".": {"prepare": "tsc", "postinstall": "gen"}}, "npm run postinstall && npm run prepare"),
        ("npm ci", {".": {"prepare": "is-ci || husky install", "test": "jest"}}, None),
        ("pnpm i", {".": {"prepare": "husky && tsc", "prepublish": "jest"}}, "pnpm run prepare"),
        ("npm ci --ignore-scripts", {".": {"prepare": "tsc"}}, None),
        ("npm ci", {".": {}, "example": {"prepare": "tsc"}}, None),
        ("npm ci", {".": {}, "member": {"prepare": "tsc"}}, "npm ci"),
        ("cd web && yarn", {"web": {"prepare": "tsc"}}, "cd web && yarn"),
        ("uv sync", {".": {"prepare": "tsc"}}, None),
        ("npm ci", {".": None}, None),
    ],
)  # fmt: skip
def test_which_of_a_projects_scripts_run_in_a_worktree(tmp_path, command, packages, expected):
    members = {"workspaces": ["member"]} if "member" in packages else {}
    for folder, scripts in packages.items():
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "package.json").write_text(json.dumps({"scripts": scripts, **members}))
    manifests = [tmp_path / folder / "package.json" for folder in packages]
    assert generated.scripts_command(command, tmp_path, manifests) == expected


def test_a_failing_install_blocks_the_task_until_another_is_given(world):
    run = world.submit("--install", "echo no registry; exit 3", plan=PLAN, code=None)
    assert "no registry" in run.task("A")["attempts"][0]["ending"]["reason"]
    assert world.starts() == []
    assert run.do("retry", *INSTALL).finish().task("A")["status"] == "completed"


def test_an_install_that_was_killed_is_made_again(world):
    hang = '[ -e "$SIGNALS/half" ] || { mkdir node_modules; touch "$SIGNALS/half"; sleep 60; }\n'
    world.commit({"install.sh": hang + SCRIPT})
    run = world.submit("-d", *INSTALL, *has_version(1), plan=PLAN)
    world.await_signal("half")
    world.reboot()
    assert run.do("resume").finish()["verdict"] == "passed"
    assert times_installed(world) == 1


@pytest.mark.parametrize("has_namespaces", [True, pytest.param(False, marks=needs_rules)])
def test_a_python_environment_imports_each_worktrees_own_code(world, has_namespaces):
    if not has_namespaces:
        without_namespaces(world)
    make = f"{shlex.quote(sys.executable)} -m venv --without-pip .venv"
    editable = 'cd .venv/lib/*/site-packages && echo "$OLDPWD/src" > own.pth'
    world.commit({"src/own.py": "VALUE = 1\n"})
    world.script(A="echo 'VALUE = 2' > src/own.py")
    check = ".venv/bin/python -c 'import own; assert own.VALUE == 2'"
    world.submit("--install", f"{make} && {editable}", "--verify", check, plan=PLAN)


@needs_namespaces
@pytest.mark.parametrize("cache", [".cache", "go"])
def test_downloads_in_tool_caches_are_part_of_the_result(world, cache):
    world.write({".cache/own": "mine\n"}, world.home)
    world.script(A=f"cp ~/{cache}/new A.txt; echo changed > ~/{cache}/new")
    install = f"mkdir -p ~/{cache} && echo fetched > ~/{cache}/new"
    check = f"grep -qx fetched ~/{cache}/new && test -e ~/.cache/own"
    run = world.submit("--install", install, "--verify", check, plan=PLAN)
    assert run.file("A.txt") == "fetched"
    assert not (world.home / cache / "new").exists()


@needs_rules
def test_without_namespaces_each_worktree_gets_a_copy_of_the_downloads(world):
    without_namespaces(world)
    world.script(A='cp "$GOMODCACHE/new" A.txt; echo changed > "$GOMODCACHE/new"')
    install = 'mkdir -p "$GOMODCACHE" && echo fetched > "$GOMODCACHE/new"'
    check = 'grep -qx fetched "$GOMODCACHE/new"'
    run = world.submit("--install", install, "--verify", check, plan=PLAN)
    assert run.file("A.txt") == "fetched"


def test_prune_clears_the_cache(world):
    world.submit(*INSTALL, plan=PLAN)
    assert "remove  1 cached install" in world.cli("prune", "--dry-run")
    assert world.json("prune", "--yes")["installs"] == 1
    world.submit(*INSTALL, plan=PLAN)
    assert times_installed(world) == 2


def test_the_least_recently_used_go_first_but_never_one_in_use(tmp_path, monkeypatch):
    cache = Installs(tmp_path)
    for key in ("used", "old", "new"):
        cache.try_to_make(key, lambda folder: Installed(str(folder), (), {}))
        if key == "used":
            assert cache.use(key)
    monkeypatch.setattr(installs, "MAX_ENTRIES", 1)
    cache.trim()
    assert sorted(folder.name for folder in cache.entries()) == ["new", "used"]
    assert cache.clear() == 1 and cache.use("used") and not cache.use("new")
