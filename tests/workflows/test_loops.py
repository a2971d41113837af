"""The built-in workflow's follow-ups and its rule on repeated findings hold in a user's too."""

from tests.support.flows import END, answer, flow, path_of, stage, start

WRITE = 'echo x > "$KANBAN_TASK_ID.out"; '
REVIEWED = flow(
    stage("build", "review"),
    stage("review", {"pass": "done", "fail": "build"}, sandbox="read-only"),
    END,
    gates=[{"id": "sign", "after": "build"}],
)


def proposing(*texts):
    return WRITE + answer("complete", followUps=texts)


def test_follow_ups_are_done_before_the_stages_gate_and_the_next_stage(world):
    world.script(build=proposing("Add the docs."), review=answer("pass", followUps=["Rewrite."]))
    run = start(world, REVIEWED, code=3)
    assert path_of(run) == ["build", "follow-up", "sign"]
    assert "Add the docs." in run.read("workers/follow-up/prompt.md")
    run.do("approve", "--watch")
    assert world.starts() == ["build", "follow-up", "review"]
    assert "follow-up.out" in run.files() and "Did follow-up." in run.read(
        "workers/review/prompt.md"
    )


def test_many_follow_ups_are_asked_about_and_neither_answer_skips_a_gate(world):
    world.script(build=proposing("One.", "Two.", "Three."), review=answer("pass"))
    for decision, done in (("approve", 3), ("reject", 0)):
        run = start(world, REVIEWED, code=3)
        assert run["situation"]["causes"] == ["growing"]
        run.do(decision, "--watch", code=3)
        assert run["situation"]["taskId"] == "sign"
        run.do("approve", "--watch")
        assert sum(task_id.startswith("follow-up") for task_id in path_of(run)) == done
        assert (("follow_ups", "build") in run.flags()) == (not done)


def test_follow_ups_of_follow_ups_are_bounded(world):
    world.script(build=proposing("More."), worker=WRITE + answer("done", followUps=["Yet more."]))
    run = start(world, flow(stage("build", "done"), END), "--max-rounds", 2, code=3)
    assert (run["situation"]["causes"], len(world.starts())) == (["spent"], 3)


def test_the_same_findings_twice_stop_the_loop_and_different_ones_do_not(world):
    same = answer("fail", "No.", "The parser drops the last line.")
    world.script({"review": answer("fail", "No.", "A name is misspelt."), "review-2": same})
    world.script({"review-3": same, "review-4": answer("pass")})
    run = start(world, REVIEWED | {"gates": []}, "--max-rounds", 9, code=3)
    assert (run["situation"]["causes"], world.starts()[-1]) == (["same_findings"], "review-3")
    assert run.do("approve", "--watch")["status"] == "completed"


def test_a_command_that_fails_in_the_same_way_stops_the_loop(world):
    check = stage("test", {"passed": "done", "failed": "build"}, run="echo 1 failed; false")
    run = start(world, flow(stage("build", "test"), check, END), "--max-rounds", 9, code=3)
    assert (run["situation"]["causes"], world.starts()) == (["same_checks"], ["build", "build-2"])
