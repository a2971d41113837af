"""What a worker writes where git ignores it, and links that stand in for ignored folders."""

import os

import pytest

from tests.support.world import task

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}


def writing(*paths):
    return "; ".join(f'mkdir -p "$(dirname {path})"; echo work > {path}' for path in ("x", *paths))


def sparse(path, mebibytes):
    return f"dd if=/dev/null of={path} bs=1048576 seek={mebibytes}"


def named(run):
    flags = run.answer["result"]["flags"]
    return sorted(p for f in flags if f["kind"] == "ignored" for p in f["detail"].split(", "))


def test_what_is_beside_a_file_and_was_there_before_decides_and_not_its_name(world):
    rules = ".env*\nbuild/\nlogs\ndist/\n*.log\nout/\n.coverage\n.cache/\n"
    tracked = ["pyproject.toml", "setup.py", "src/a.py", "app/page.tsx", "cases/a.log", "web/a.js"]
    world.write({"cases/a.log": ""})
    world.git("add", "cases")
    world.commit({".gitignore": rules} | dict.fromkeys(tracked, ""))
    world.write({"web/dist/old.js": "the user has built it"})
    work = [".env.example", "app/logs/page.tsx", "cases/b.log", "new/out/a.go", "src/build/plan.py"]
    output = ["build/lib/a.py", "debug.log", "src/logs/today.txt", "web/dist/a.js", ".coverage"]
    marked = ["src/__pycache__/a.pyc", ".cache/CACHEDIR.TAG", ".cache/b"]
    marked += [".pytest_cache/CACHEDIR.TAG", ".pytest_cache/v/cache/nodeids"]
    world.script(A=writing(*work, *output, *marked) + "; echo '*' > .pytest_cache/.gitignore")
    run = world.submit(plan=PLAN)
    assert named(run) == work
    kept = run.dir / "workers/A/ignored"
    copies = {str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()}
    assert copies == {*work, *output}


def test_work_is_kept_whole_and_a_later_attempt_cannot_change_it(world):
    world.commit({".gitignore": "data/\nout/\ndist/\ntmp/\n", "package.json": "{}"})
    many = "mkdir data dist; for n in $(seq 2100); do echo $n > data/$n; echo > dist/$n; done"
    large = f"{writing('tmp/notes', 'out/results')}; {sparse('out/results', 101)}"
    world.script(A=f"{many}; {large}", B="mkdir -p data out; echo > data/999; echo > out/results")
    tasks = [task("A", verify=["test -s out/results"]), task("B", dependsOn=["A"])]
    kept = world.submit("--max-parallel", 1, plan=PLAN | {"tasks": tasks}).dir / "workers/A/ignored"
    counts = {folder.name: len(os.listdir(folder)) for folder in kept.iterdir()}
    assert counts == {"data": 2100, "dist": 100, "out": 1, "tmp": 1}
    assert (kept / "data/999").read_text() == "999\n"
    assert (kept / "out/results").stat().st_size == 101 * 2**20


@pytest.mark.parametrize(
    ("name", "mebibytes", "limit"),
    [("new.bin", 1025, 1), ("a.txt", 1025, 1), ("big.ignored", 10241, 10)],
)
def test_an_attempt_that_writes_too_much_fails_and_the_next_is_told(world, name, mebibytes, limit):
    world.commit({".gitignore": "*.ignored\n"})
    world.script({"A.1": f"echo work > x; {sparse(name, mebibytes)}", "A.2": "touch y"})
    run = world.submit(plan=PLAN)
    assert run.files() == [".gitignore", "a.txt", "y"]
    (kept,) = run.dir.glob("**/worktree")
    assert (kept / "x").exists() and (kept / name).stat().st_size == mebibytes * 2**20
    prompt = run.read("workers/A/prompt.md")
    assert f" or {limit} GiB" in prompt and f"The largest: {name}" in prompt


def test_a_tracked_file_that_is_moved_under_an_ignore_rule_is_named(world):
    world.commit({".gitignore": "notes/\n"})
    world.script(A="mkdir notes; mv a.txt notes/")
    assert named(world.submit(plan=PLAN)) == ["notes/a.txt"]


def test_a_workers_link_to_the_users_folder_neither_lands_nor_stays(world):
    world.commit({".gitignore": "node_modules/\ntarget/\nvendor\n"})
    world.write({"node_modules/lib": "real", "vendor/lib": "real"})
    links = f'rm -r node_modules vendor; ln -s "{world.repo}/node_modules" "{world.repo}/vendor" .; ln -s /var target'
    world.script(A=f"{links}; ln -s a.txt honest")
    install = "rm -rf node_modules/* vendor/*"
    plan = {"tasks": [task("A", verify=[install])], "finalJudgeRequired": False}
    run = world.submit("--no-sandbox", "--verify", install, plan=plan)
    assert run.files() == [".gitignore", "a.txt", "honest"]
    assert named(run) == ["node_modules", "target", "vendor"]
    assert [os.listdir(world.repo / name) for name in ("node_modules", "vendor")] == [["lib"]] * 2


def test_the_users_own_link_is_left_out_of_the_snapshot(world):
    world.commit({".gitignore": "deps/\n", "sub/a": ""})
    world.write({"shared/lib": "real"}, world.root)
    for name in ("deps", "sub/node_modules"):
        (world.repo / name).symlink_to(world.root / "shared")
    run = world.submit("--setup", "rm -rf deps/* sub/node_modules/*", "--apply", plan=PLAN)
    assert not run["includesUncommitted"]
    assert (world.repo / "deps/lib").read_text() == "real"


def test_instructions_and_package_metadata_reach_a_worktree_and_never_land(world):
    given = [".claude/CLAUDE.md", ".claude/rules/style.md", "AGENTS.md", "Cargo.lock"]
    given += ["docs/CLAUDE.local.md", "src/p.egg-info/PKG-INFO", "src/p/_version.py"]
    others = [".claude/settings.json", "build/lib/p/_version.py", "dist/AGENTS.md", "src/p/fast.so"]
    rules = "AGENTS.md\n*.local.md\n.claude/\n*.egg-info\n_version.py\nbuild/\ndist/\n*.so\n*.lock"
    world.commit({".gitignore": rules, "src/p/a.py": ""})
    world.write(dict.fromkeys([*given, *others], "mine\n"))
    world.script(A="git ls-files --others --ignored --exclude-standard > seen")
    run = world.submit("--verify", "test -e src/p/_version.py", plan=PLAN)
    assert run.file("seen").split() == given
    assert (run.files(), named(run)) == ([".gitignore", "a.txt", "seen", "src/p/a.py"], [])


@pytest.mark.parametrize(
    ("name", "then"),
    [("AGENTS.md", "true"), ("AGENTS.md", "git add -f AGENTS.md"), ("_version.py", "> .gitignore")],
)
def test_a_workers_version_of_one_is_kept_and_named(world, name, then):
    world.commit({".gitignore": f"{name}\n"})
    world.write({name: "mine\n"})
    world.script(A=f"echo theirs >> {name}; touch done; {then}")
    run = world.submit(plan=PLAN)
    assert (run.files(), named(run)) == ([".gitignore", "a.txt", "done"], [name])
    assert run.read(f"workers/A/ignored/{name}") == "mine\ntheirs\n"
    assert (world.repo / name).read_text() == "mine\n"


def test_placeholders_that_an_agents_sandbox_left_are_not_work(world):
    world.commit({".gitignore": ".idea\n"})
    world.script(A="touch __init__.py .bashrc .idea; chmod 444 .bashrc .idea")
    run = world.submit(plan=[task("A")])
    assert (run.files(), run.flags()) == ([".gitignore", "__init__.py", "a.txt"], [])
