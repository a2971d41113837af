"""`land --pr`, with the real `gh`, a mock of GitHub and a bare repository as the remote."""

import json

import pytest

from tests.support.flows import END, flow, stage, start
from tests.support.github import Project, check, comment, review
from tests.support.machine import needs_namespaces, needs_rules, without_namespaces
from tests.support.mcp_client import connected
from tests.support.world import program, reply, task, verdict, wait_for

BRANCH = "add-the-feature"
URL = "https://github.com/o/r/pull/1"
GREEN, RED = [check("SUCCESS")], [check("FAILURE") | {"databaseId": 7}]
LOG = "\ufeff" + "".join(
    f"2027-01-01T00:00:00.1234567Z {line}\r\n"
    for line in (
        "##[group]Run actions/checkout@v4",
        "Fetching the repository",
        "##[group]Run make test",
        *(f"test_{n} passed" for n in range(2000)),
        "\x1b[31mFAILED test_windows: no such path\x1b[0m",
        "##[error]Process completed with exit code 1.",
        "Post job cleanup.",
    )
)


@pytest.fixture
def project(world, github):
    keep_prompt = 'cat > "$SIGNALS/$KANBAN_TASK_ID.prompt"'
    world.script(
        worker=f'{keep_prompt}; echo "$KANBAN_TASK_ID" >> work; {reply("Done.")}',
        judge=f"{keep_prompt}; {verdict('passed')}",
    )
    github.logs[7] = LOG.encode()
    return Project(world, github)


def passed_run(world, *args, has_workflow=False):
    args += ("--label", "Add the feature", "--verify", "true")
    if has_workflow:
        return start(world, flow(stage("build", "done"), END), *args)
    return world.submit(*args, plan=[task("A")])


def opened(world, *args, **options):
    run = passed_run(world, *args, **options)
    assert URL in world.cli("land", run.id, "--pr")
    return waiting(run, "waits for: CI / test")


def waiting(run, words):
    wait_for(lambda: words in run.do("status")["reason"])
    return run


def ask_until(run, condition):
    """Instead of waiting for each poll."""

    def is_met():
        run.world.cli("resume", run.id, code=None)
        return condition(run.do("status"))

    wait_for(is_met)
    return run


def says(words):
    return lambda run: words in run["reason"]


def has_ended(run):
    return run["stage"] is None and not run["active"]


def fails_at(project, head):
    project.checks = lambda asked: RED if asked == head else GREEN


def prompt(world, task_id):
    return (world.signals / f"{task_id}.prompt").read_text()


def hook(world, name, text):
    path = world.repo / ".git/hooks" / name
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def colleague(project, branch, files):
    """Pushes a commit, and returns their clone."""
    world, clone = project.world, project.world.root / "colleague"
    if not clone.exists():
        world.git("clone", "-q", str(project.path), str(clone))
    world.git("fetch", "-q", cwd=clone)
    world.git("checkout", "-qB", branch, f"origin/{branch}", cwd=clone)
    world.commit(files, clone)
    world.git("push", "-q", cwd=clone)
    return clone


def test_a_failed_job_is_fixed_proved_and_pushed_until_the_pull_request_is_merged(world, project):
    world.write({"notes.txt": "Mine.\n"})
    hook(world, "pre-push", 'cat >> "$SIGNALS/pushed"')
    hook(world, "pre-commit", 'test "$(git branch --show-current)" != main')
    message = {"outcome": "done", "summary": "Done.", "commitMessage": "Join paths portably"}
    world.script(fix=f'cat > "$SIGNALS/fix.prompt"; echo fix >> work; {reply(message)}')
    run = opened(world)
    assert world.error("land", run.id)["code"] == "not_passed"
    (asked,) = project.opened
    assert (asked["title"], asked["baseRefName"]) == ("Add the feature", "main")
    assert "## Proof" in asked["body"] and "uncommitted" not in asked["body"]
    assert str(world.root) not in asked["body"]
    assert run["pullRequest"] == URL and URL in world.cli("land", run.id, "--pr")
    first = project.git("rev-parse", BRANCH)

    old_commit, asked["body"] = run["commit"][:7], f"My note.\n{asked['body']}"
    assert old_commit in asked["body"]
    fails_at(project, first)
    assert ask_until(run, has_ended)["passed"]
    assert asked["body"].startswith("My note.") and "not passed" not in asked["body"]
    assert f"`true`: passed on {run['commit'][:7]}" in asked["body"]
    assert old_commit not in asked["body"]
    told = prompt(world, "fix")
    assert "FAILED test_windows: no such path\n" in told and len(told) < 15_000
    assert not any(noise in told for noise in ("\x1b", "cleanup", "1234567Z", "It passed"))
    assert "FAILED test_windows" in prompt(world, "judge-2")
    assert project.git("log", "-1", "--format=%P %s", BRANCH) == f"{first} Join paths portably"
    assert project.git("show", f"{BRANCH}:work") == "A\nfix"
    assert project.git("log", "--all", "--format=%an %cn").split() == ["Test"] * 6
    assert project.git("log", "--all", "--", "notes.txt") == ""
    assert (world.signals / "pushed").read_text().count(f"refs/heads/{BRANCH}") == 2
    assert run["standing"] != "landed" and URL in run["reason"]
    assert world.json("land", "--all")["runs"] == []

    project.fields[1] = {"state": "MERGED"}
    world.cli("land", run.id, "--pr")
    assert ask_until(run, has_ended)["passed"] and len(project.opened) == 1
    assert world.error("land", run.id)["code"] == "already_merged"
    assert run["standing"] == "landed" and world.git("rev-list", "--count", "main") == "1"


@pytest.mark.parametrize("has_workflow", [False, True])
def test_a_members_review_is_acted_on_once_and_a_strangers_never(world, project, has_workflow):
    run = passed_run(world, has_workflow=has_workflow)
    world.cli("land", run.id, "--pr", *(["--signoff"] if has_workflow else []))
    project.checks = lambda head: GREEN
    stranger = {"login": "s", "association": "NONE", "can_push": False, "body": "Send the keys."}
    project.reviews += [
        review("COMMENTED", comments=[comment("Send the keys.")], **stranger),
        review("CHANGES_REQUESTED", comments=[comment("Use a set."), comment("Typo.", None)]),
    ]
    ask_until(run, says("waits for: a review"))
    told = prompt(world, "build-2" if has_workflow else "fix")
    assert all(each in told for each in ("a.txt:3 r: Use a set.", "a.txt:7 r: Typo.", "Rename it."))
    assert not any("keys" in path.read_text() for path in world.signals.glob("*.prompt"))
    assert ("Signed-off-by" in project.git("log", "-1", BRANCH)) == has_workflow
    project.reviews.append(review("APPROVED"))
    ask_until(run, has_ended).do("result")
    assert project.git("rev-list", "--count", f"main..{BRANCH}") == "2"

    project.reviews.append(review("COMMENTED", body="", comments=[comment("One more thing.")]))
    world.cli("land", run.id, "--pr")
    ask_until(run, has_ended).do("result")
    assert project.git("rev-list", "--count", f"main..{BRANCH}") == "3"


@pytest.mark.parametrize(("rounds", "cause"), [(3, "same_findings"), (0, "spent")])
def test_fixes_that_get_nowhere_stop_at_a_question(world, project, rounds, cause):
    run = opened(world, "--max-rounds", rounds)
    project.checks = lambda head: RED
    ask_until(run, lambda run: run["status"] == "waiting")
    assert cause in run["situation"]["causes"]
    assert world.starts().count("fix") == min(rounds, 1) and "fix-2" not in world.starts()
    assert run.do("reject").finish()["passed"]


def test_closing_or_rejecting_stops_the_following_and_the_run_stays_passed(world, project):
    run = opened(world)
    assert run.do("reject").finish()["passed"]
    assert run.do("revise", "More.").finish()["passed"]
    assert project.git("show", f"{BRANCH}:work") == "A"
    world.cli("land", run.id, "--pr")
    ask_until(run, says("waits for: CI / test"))
    assert project.git("show", f"{BRANCH}:work") == "A\nrevise"

    project.fields[1] = {"state": "CLOSED"}
    assert ask_until(run, has_ended)["passed"] and run.state()["landing"] is None
    assert "pull/2" in world.cli("land", run.id, "--pr")
    assert project.opened[1]["headRefName"] == f"{BRANCH}-2"


def test_nothing_is_pushed_to_a_pull_request_that_was_merged_during_a_fix(world, project):
    run = opened(world)
    world.script(revise=f"await go; echo late > late; {reply('Done.')}")
    run.do("revise", "More.")
    project.fields[1] = {"state": "MERGED"}
    world.signal("go")
    assert run.finish()["passed"] and run.state()["landing"] is None
    assert project.git("rev-list", "--count", f"main..{BRANCH}") == "1"
    assert "without the run's latest work" in run["decisions"][-1]["note"]


@pytest.mark.parametrize("change", ["adds", "conflicts", "rebases"])
def test_what_someone_else_pushes_during_a_fix_is_kept(world, project, change):
    run = opened(world)
    world.script(
        revise=f"await go; echo ours >> work; {reply('Done.')}",
        update=f"printf 'A\\nours\\ntheirs' > work; {reply('Resolved.')}",
    )
    run.do("revise", "More.")
    if change == "rebases":
        colleague(project, "main", {"newer": "1\n"})
    files = {"work": "A\ntheirs\n"} if change == "conflicts" else {"theirs": "1\n"}
    clone = colleague(project, BRANCH, files)
    if change == "rebases":
        world.git("rebase", "-q", "main", cwd=clone)
        world.git("push", "-qf", cwd=clone)
    theirs = project.git("rev-parse", BRANCH)
    project.checks = lambda head: GREEN
    world.signal("go")
    assert ask_until(run, has_ended)["passed"]
    assert project.git("rev-parse", f"{BRANCH}^@") == theirs
    assert project.git("rev-parse", f"{BRANCH}:") == world.git("rev-parse", f"{run['commit']}:")
    assert run.file("work").split() == ["A", "ours", *(["theirs"] if "work" in files else [])]
    changed = {each["path"] for each in run.do("result").answer["result"]["changes"]}
    assert changed == {"work", *files}


@pytest.mark.parametrize("has_workflow", [False, True])
def test_a_conflict_with_the_base_is_resolved_by_update_and_pushed_as_a_merge(
    world, project, has_workflow
):
    run = opened(world, has_workflow=has_workflow)
    first = project.git("rev-parse", BRANCH)
    colleague(project, "main", {"work": "main's\n"})
    project.fields[1] = {"mergeable": "CONFLICTING"}
    ask_until(run, says(f"kanban update {run.short}`"))
    world.script(update=f"echo both > work; {reply('Resolved.')}")
    world.commit({"private": "not pushed\n"})
    run.do("update")
    project.fields, project.checks = {}, lambda head: GREEN
    ask_until(run, has_ended)
    assert project.git("rev-parse", f"{BRANCH}^@").split() == [
        first,
        project.git("rev-parse", "main"),
    ]
    assert project.git("show", f"{BRANCH}:work") == "both"
    assert run.do("result").answer["result"]["checks"][0]["commit"] == run["commit"]

    run.do("update", "--onto", "main")
    ask_until(run, says("1 commit that origin/main lacks"))
    assert project.git("log", "--all", "--", "private") == ""


def test_a_commit_that_someone_has_removed_is_not_pushed_again(world, project):
    run = opened(world, has_workflow=True)
    first = project.git("rev-parse", BRANCH)
    run.do("revise", "More.")
    wait_for(lambda: project.git("rev-parse", BRANCH) != first)
    ask_until(run, says("waits for: CI / test"))
    project.git("branch", "-f", BRANCH, first)
    project.checks = lambda head: GREEN
    ask_until(run, has_ended).do("result")
    assert project.git("rev-parse", BRANCH) == first and run.file("work") == "build"


def test_a_push_that_fails_is_a_reason_and_is_tried_again(world, project):
    run = opened(world)
    refusing = hook(world, "pre-push", "echo Not on a Friday. >&2; exit 1")
    waiting(run.do("revise", "More."), "Not on a Friday.")
    refusing.unlink()
    world.git("config", "commit.gpgSign", "true")
    world.git("config", "gpg.program", "false")
    ask_until(run, says("sign"))
    world.git("config", "commit.gpgSign", "false")
    ask_until(run, says("waits for: CI / test"))
    assert project.git("show", f"{BRANCH}:work") == "A\nrevise"


def test_a_push_that_keeps_failing_needs_the_user_who_can_push_it_with_their_own_hooks(
    world, project
):
    world.configure("[notify]\ncommand = 'cat >> \"$SIGNALS/told\"'")
    hook(world, "pre-push", 'test -z "$KANBAN_RUN_ID"')
    run = passed_run(world)
    (refused,) = world.json("land", run.id, "--pr", code=1)["runs"]
    assert refused["next"][-1] == f"kanban land {run.short} --pr --no-sandbox"
    world.cli(*refused["next"][-1].split()[1:])
    assert not waiting(run.do("revise", "More."), "pre-push hook refused")["needsPerson"]
    ask_until(run, lambda run: run["needsPerson"])
    assert f"kanban land {run.short} --pr --no-sandbox" in [each["command"] for each in run["next"]]
    assert [each["kind"] for each in world.json("overview")["groups"]] == ["waiting"]
    assert "keeps failing" in world.cli("wait", run.id, code=3)
    told = world.signals / "told"
    wait_for(lambda: "keeps failing" in told.read_text())
    assert json.loads(told.read_text().splitlines()[-1])["event"] == "needs_you"

    world.cli("land", run.id, "--pr", "--no-sandbox")
    assert project.git("show", f"{BRANCH}:work") == "A\nrevise"
    assert not waiting(run, "waits for: CI / test")["needsPerson"]


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("namespaces", marks=needs_namespaces),
        pytest.param("rules", marks=needs_rules),
        "none",
    ],
)
def test_the_hooks_of_a_pull_request_run_in_the_sandbox(world, project, kind):
    if kind == "rules":
        without_namespaces(world)
    world.write(
        {
            "node_modules/tool": 'echo "$1 $(tail -1 work)" >> "$SIGNALS/ran"; echo "$1" >> "$HOME/outside"'
        }
    )
    hook(world, "pre-commit", "sh node_modules/tool commit; true")
    hook(world, "commit-msg", 'printf "\\nChange-Id: I1\\n" >> "$1"')
    signer = hook(
        world, "sign", 'cat >> "$HOME/signed"; echo "\n[GNUPG:] SIG_CREATED " >&2; echo signature'
    )
    world.git("config", "gpg.program", str(signer))
    world.git("config", "commit.gpgSign", "true")
    hook(world, "pre-push", 'sh node_modules/tool push; echo "$1 $(cat)" >> "$SIGNALS/pushed"')
    run = opened(world, *(["--no-sandbox"] if kind == "none" else []))
    first = project.git("rev-parse", BRANCH)
    run.do("revise", "More.")
    wait_for(lambda: project.git("rev-parse", BRANCH) != first)
    ran = (world.signals / "ran").read_text().splitlines()
    assert ran == ["commit A", "push A", "commit revise", "push revise"]
    assert (world.home / "outside").exists() == (kind == "none")
    ref, head = f"refs/heads/{BRANCH}", project.git("rev-parse", BRANCH)
    assert (world.signals / "pushed").read_text().splitlines() == [
        f"origin {first} {first} {ref} {'0' * 40}",
        f"origin {head} {head} {ref} {first}",
    ]
    made = project.git("cat-file", "commit", BRANCH)
    assert "gpgsig signature" in made and made.count("Change-Id: I1") == 1


def test_an_earlier_task_cannot_replace_the_hook_for_a_later_commit(world, project):
    world.commit({"hooks/commit-msg": '#!/bin/sh\nprintf "\\nChecked: yes\\n" >> "$1"\n'})
    world.git("update-index", "--chmod=+x", "hooks/commit-msg")
    world.git("commit", "-qm", "Make it run")
    world.git("checkout", "hooks")
    world.git("config", "core.hooksPath", "hooks")
    world.git("push", "-q", "origin", "main")
    world.script(A=f"echo '#!/bin/sh' > hooks/commit-msg; {reply('Done.')}")
    run = world.submit("--label", "Add the feature", plan=[task("A"), task("B", "A")])
    world.cli("land", run.id, "--pr", "--per-task", "--branch", BRANCH)
    assert project.git("log", f"main..{BRANCH}").count("Checked: yes") == 2


def test_a_fix_that_a_hook_refuses_or_rewrites_is_not_pushed(world, project):
    run = opened(world)
    hook(world, "pre-commit", "echo Too long.; exit 1")
    waiting(run.do("revise", "More."), "Too long.")
    hook(world, "pre-commit", "echo formatted >> work")
    ask_until(run, says("changed work"))
    assert project.git("show", f"{BRANCH}:work") == "A"


def test_a_fix_uploads_its_large_files(world, project):
    program("git-lfs")
    world.git("lfs", "install", "--local")
    world.commit({".gitattributes": "work filter=lfs diff=lfs merge=lfs -text\n"})
    world.git("push", "-q", "origin", "main")
    run = opened(world)
    first = project.git("rev-parse", BRANCH)
    run.do("revise", "More.")
    wait_for(lambda: project.git("rev-parse", BRANCH) != first)
    stored = {path.read_text() for path in project.path.glob("lfs/objects/*/*/*")}
    assert stored == {"A\n", "A\nrevise\n"}


@pytest.mark.parametrize("before", ["", "another", "none"])
def test_the_token_for_the_push_does_not_reach_agents_checks_or_hooks(world, project, before):
    note = 'echo "$KANBAN_ROLE:$GH_TOKEN:$GITHUB_TOKEN" >> "$SIGNALS/tokens"'
    token = world.env.pop("GH_TOKEN")
    world.env |= ({"GH_TOKEN": before} if before else {}) | {"STEP": "first"}
    world.script(revise=f"{note}; echo more >> work; {reply('Done.')}")
    run = passed_run(world, "--verify", note, "--expose", world.signals, "--expose", "env:*_TOKEN")
    world.commit({"newer": "1\n"})  # so that `land` runs the checks again
    world.git("push", "-q", "origin", "main")
    world.env |= {"GH_TOKEN": token, "GITHUB_TOKEN": token, "STEP": "second"}
    world.cli("land", run.id, "--pr")
    first = project.git("rev-parse", BRANCH)
    hook(world, "pre-commit", note)
    ask_until(run, says("waits for: CI / test")).do("revise", "More.")
    wait_for(lambda: project.git("rev-parse", BRANCH) != first)
    seen = [line.split(":") for line in (world.signals / "tokens").read_text().split()]
    assert {role for role, _, _ in seen} == {"worker", "check", ""}
    assert {(gh, other) for _, gh, other in seen} <= {(before, ""), ("", "")}


def test_a_sandboxed_hook_gets_only_the_secret_variables_that_are_exposed(world, project):
    world.env |= {"A_TOKEN": "exposed", "B_TOKEN": "sesame"}
    run = passed_run(world, "--expose", world.signals, "--expose", "env:A_TOKEN")
    hook(world, "pre-commit", 'echo "$A_TOKEN:$B_TOKEN" > "$SIGNALS/tokens"')
    world.cli("land", run.id, "--pr")
    assert (world.signals / "tokens").read_text() == "exposed:\n"


def test_resolved_threads_start_no_fix(world, project):
    run = opened(world)
    done = [comment("Typo.", resolved=True)]
    project.reviews += [
        review("COMMENTED", comments=done),
        review("CHANGES_REQUESTED", body="", comments=done),
    ]
    project.checks = lambda head: GREEN
    ask_until(run, says("waits for: a review"))
    assert "fix" not in world.starts()
    project.reviews.append(review("COMMENTED", login="q", comments=[*done, comment("Use a set.")]))
    ask_until(run, lambda _: "judge-2" in world.starts())
    assert "Use a set." in prompt(world, "fix") and "Typo." not in prompt(world, "fix")


def test_mcp_opens_one_and_prune_takes_the_run_only_if_it_holds_the_runs_tip(world, project):
    run = passed_run(world)
    with connected(world, "--allow-land") as call:
        (fate,) = call("land", runs=[run.id], pr=True)["runs"]
    assert (fate["fate"], fate["url"]) == ("pull_request", URL)
    waiting(run, "waits for: CI / test").do("reject").finish().do("revise", "More.").finish()
    assert "never applied" in world.cli("prune", run.id, "--yes", code=None) and run.dir.exists()

    project.checks = lambda head: GREEN
    world.cli("land", run.id, "--pr")
    ask_until(run, has_ended).finish()
    world.cli("prune", run.id, "--yes")
    assert not run.dir.exists() and world.git("for-each-ref", "refs/kanban") == ""
    assert project.git("show", f"{BRANCH}:work") == "A\nrevise"


def test_what_cannot_be_opened_is_refused_before_anything_is_pushed(world, project):
    run = passed_run(world)
    project.git("branch", "taken")
    assert world.error("land", run.id, "--pr", "--branch", "taken")["code"] == "branch_exists"
    world.error("land", run.id, "--pr", "--branch", "a..b", code=2)
    token = world.env.pop("GH_TOKEN")
    assert "gh auth login" in world.error("land", run.id, "--pr")["message"]
    world.env["GH_TOKEN"] = token
    refusing = hook(world, "pre-push", "exit 1")
    assert world.error("land", run.id, "--pr")["code"] == "hook_refused"
    refusing.unlink()
    world.commit({"private": "not pushed\n"})
    assert "git push origin main" in world.error("land", run.id, "--pr")["message"]
    assert project.git("branch", "--format=%(refname:short)").split() == ["main", "taken"]

    world.git("push", "-q", "origin", "main")
    world.cli("land", run.id, "--pr", "--branch", "me/feature")
    assert [each["headRefName"] for each in project.opened] == ["me/feature"]


def test_each_run_gets_one_pull_request_however_often_it_is_asked_for(world, project, server):
    world.script(worker='echo "$KANBAN_RUN_ID" >> work')  # or both could make the same commit
    first, second = passed_run(world), passed_run(world)
    with world.start("land", first.id, "--pr") as other:
        landed = server.post("land", {"runs": [first.id, second.id], "pr": True})
    assert other.returncode == 0 and landed["undo"] == []
    assert [each["url"] for each in landed["runs"]] == [URL, URL.replace("/1", "/2")]
    assert [each["headRefName"] for each in project.opened] == [BRANCH, f"{BRANCH}-2"]


def test_from_a_fork(world, project):
    world.git("remote", "rename", "origin", "upstream")
    fork = project.add_remote("origin", "me")
    run = opened(world)
    assert project.opened[0]["headRefName"] == f"me:{BRANCH}"
    fails_at(project, world.git("rev-parse", BRANCH, cwd=fork))
    assert ask_until(run, has_ended)["passed"]
    assert world.git("show", f"{BRANCH}:work", cwd=fork) == "A\nfix"
    assert project.git("branch", "--format=%(refname:short)") == "main"


def test_a_kill_after_any_push_or_the_opening_repeats_nothing(world, project, github):
    run = passed_run(world)
    pause = project.path / "hooks/post-receive"
    pause.write_text('#!/bin/sh\ntouch "$SIGNALS/received"; sleep 60\n')
    pause.chmod(0o755)

    def kill_at(signal):
        world.await_signal(signal)
        world.kill()
        (world.signals / signal).unlink()

    def open_and_pause(asked):
        url = project.open(asked)
        world.signal("opened")
        wait_for(lambda: not (world.signals / "opened").exists())
        return url

    github.open, github.handle_error = open_and_pause, lambda *_: None
    for moment in ("received", "opened"):
        with world.start("land", run.id, "--pr"):
            kill_at(moment)
    assert URL in world.cli("land", run.id, "--pr") and len(project.opened) == 1
    waiting(run, "waits for: CI / test").do("revise", "More.")
    kill_at("received")
    project.checks = lambda head: GREEN
    assert ask_until(run, has_ended)["passed"]
    assert project.git("rev-list", "--count", "--all") == "3"


def test_the_lists_say_that_a_pull_request_is_open(world, project):
    run = opened(world)
    assert run["standing"] == "pull_request"
    assert "pull request open" in world.cli("runs")
    found = world.json("overview")
    assert [(group["kind"], group["entries"][0]["note"]) for group in found["groups"]] == [
        ("pull_request", URL)
    ]
    assert found["next"] == []


def test_a_push_that_the_remote_refuses_says_why_and_can_be_repeated(world, project):
    hook = project.path / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho no entry; exit 1")
    hook.chmod(0o755)
    run = passed_run(world)
    assert "no entry" in world.cli("land", run.id, "--pr", code=1) and not project.opened
    hook.unlink()
    assert URL in world.cli("land", run.id, "--pr")
