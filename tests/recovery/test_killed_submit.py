"""A submit that is killed before its run exists."""

from tests.support.world import program, wait_for


def hold_up_git(world, then):
    """The environment of a command whose git locks the run's branch, and then does this."""
    folder = world.root / "held-git"
    script = f"""#!/bin/sh
case "$*" in *"update-ref refs/heads/"*)
  all="$*"; rest=${{all#*update-ref }}; lock="{world.repo}/.git/${{rest%% *}}.lock"
  mkdir -p "${{lock%/*}}"; : > "$lock"; {then} ;;
esac
exec {program("git")} "$@"
"""
    world.write({"git": script}, folder)
    (folder / "git").chmod(0o755)
    return world.env | {"PATH": f"{folder}:{world.env['PATH']}"}


def ref_locks(world):
    return list(world.repo.glob(".git/refs/**/*.lock"))


def test_the_next_submit_removes_its_lock_from_the_users_repository(world):
    world.cli("submit", "--task", "x", env=hold_up_git(world, "kill -9 $PPID; exit 1"), code=-9)
    assert ref_locks(world)
    world.submit("--no-auto")
    assert ref_locks(world) == []


def test_the_lock_of_a_submit_that_is_still_going_stays(world):
    wait = f'until [ -e "{world.signals}/go" ]; do sleep 0.05; done; rm "$lock"'
    with world.start("submit", "--task", "x", env=hold_up_git(world, wait)) as first:
        wait_for(lambda: ref_locks(world))
        world.submit("--no-auto")
        found = ref_locks(world)
        world.signal("go")
        assert found and first.wait() == 0
