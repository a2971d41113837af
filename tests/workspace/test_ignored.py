"""What a worker writes where git ignores it, and links that stand in for ignored folders."""

import os

from tests.support.world import task

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}


def writing(*paths):
    return "; ".join(f'mkdir -p "$(dirname {path})"; echo work > {path}' for path in ("x", *paths))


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
    world.script(A=writing(*work, *output, *marked))
    run = world.submit(plan=PLAN)
    assert named(run) == work
    kept = run.dir / "workers/A/ignored"
    copies = {str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()}
    assert copies == {*work, *output}


def test_a_tracked_file_that_is_moved_under_an_ignore_rule_is_named(world):
    world.commit({".gitignore": "notes/\n"})
    world.script(A="mkdir notes; mv a.txt notes/")
    assert named(world.submit(plan=PLAN)) == ["notes/a.txt"]


def test_a_workers_link_to_the_users_folder_neither_lands_nor_stays(world):
    world.commit({".gitignore": "node_modules/\ntarget/\nvendor\n"})
    world.write({"node_modules/lib": "real", "vendor/lib": "real"})
    links = f'ln -s "{world.repo}/node_modules" "{world.repo}/vendor" .; ln -s /var target'
    world.script(A=f"{links}; ln -s a.txt honest")
    install = "rm -rf node_modules/* vendor/*"
    plan = {"tasks": [task("A", verify=[install])], "finalJudgeRequired": False}
    run = world.submit("--verify", install, plan=plan)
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
