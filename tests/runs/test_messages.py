"""Messages and files for those who cannot be interrupted, and what each prompt says and omits."""

import base64
from pathlib import Path

from tests.support.flows import END, answer, claim, flow, pulled, save, stage, start
from tests.support.pictures import png
from tests.support.server import Server
from tests.support.world import say, task

NOTE_ARGUMENTS = 'echo "$arguments" > "$here/arguments"'


def test_a_pull_worker_gets_each_message_once_with_its_heartbeat(world):
    world.write({"shot.png": png()}, world.root)
    run = start(world, pulled(stage("a", "done"), END), "-d")
    mine = claim(world)
    run.do("tell", "Use tabs.", "--input", world.root / "shot.png")
    [news] = mine.do("heartbeat")["receipt"]["messages"]
    assert news["text"] == "Use tabs." and Path(news["files"][0]).read_bytes() == png()
    again = mine.do("heartbeat")["receipt"]
    assert (again["messages"], again["earlierMessages"]) == ([], [news])
    run.do("tell", "And commas.")
    assert "And commas." in world.cli("heartbeat", "--attempt", mine["attempt"])
    assert mine.complete()["runStatus"] == "completed"


def test_one_that_a_pull_worker_never_fetched_starts_a_revision(world):
    run = start(world, pulled(stage("a", "done"), END), "-d")
    mine = claim(world)
    run.do("tell", "Use tabs.")
    assert mine.complete()["runStatus"] == "running"
    assert claim(world)["prompt"].count("Use tabs.") == 1


def test_a_child_run_gets_each_message_once_and_so_does_a_later_one(world):
    world.write({"shot.png": png()}, world.root)
    wait = 'if [ ! -e "$SIGNALS/working" ]; then signal working; await never; fi'
    world.script(worker=f"{wait}; {NOTE_ARGUMENTS}")
    save(world, flow(stage("do", "done"), END) | {"name": "unit"}, "unit")
    parent = flow(stage("all", "done", workflow="unit", units=["one", "two"]), END)
    run = start(world, parent, "-d")
    world.await_signal("working")
    run.do("tell", "Use tabs.", "--input", world.root / "shot.png", "--watch")
    assert run["status"] == "completed" and world.starts() == ["do"] * 3
    for each in run["tasks"]:
        child = world.runs_dir / each["childId"]
        assert (child / "workers/do/prompt.md").read_text().count("Use tabs.") == 1
        assert (child / "workers/do/arguments").read_text().count("--image=") == 1


def test_the_api_takes_images_by_their_content_and_keeps_none_that_it_refuses(world):
    world.script(worker=NOTE_ARGUMENTS)
    image, server = base64.b64encode(png()).decode(), Server(world)
    try:
        run = server.submit(solo=True, images=[image, image]).finish()
        assert run.read("workers/work/arguments").count("--image=") == 2
        assert (run.dir / "shared/inputs/pasted-2.png").read_bytes() == png()

        def refusal(status=400, **body):
            reply = server.post(f"runs/{run.id}/tell", {"text": "So.", **body}, status=status)
            return reply["error"]["code"]

        large = base64.b64encode(png() + bytes(5 * 2**20)).decode()
        assert refusal(images=[base64.b64encode(b"<svg/>").decode()]) == "bad_image"
        assert refusal(images=["not base64!"]) == "bad_request"
        assert refusal(images=[large]) == refusal(images=[image] * 21) == "too_long"
        assert refusal(404, images=[image], taskId="absent") == "task_not_found"
        assert list(run.dir.glob("shared/attachments/*")) == []

        server.post(f"runs/{run.id}/tell", {"text": "Like this.", "images": [image]})
        assert run.finish().read("workers/revise/arguments").count("--image=") == 1
    finally:
        server.stop()


def test_a_reader_is_not_asked_to_write_and_a_lone_worker_hears_of_no_others(world):
    run = world.submit("--verify", "true", plan=[task("A", sandbox="read-only"), task("B", "A")])
    reader, writer = (run.read(f"workers/{each}/prompt.md") for each in "AB")
    for words in ("add tests", "commitMessage"):
        assert words in writer and words not in reader
    alone = world.submit("--solo").read("workers/work/prompt.md")
    assert "other parts" in writer and "other parts" not in alone and "Your part:" not in alone


def test_a_thread_that_is_resumed_after_a_stop_is_not_sent_its_task_again(world):
    world.script({"A.1": f"{say('Starting.')}; signal working; await never"})
    run = world.submit("-d", plan=[task("A")])
    world.await_signal("working")
    assert run.do("stop").do("resume", "--watch")["passed"]
    prompt = run.read("workers/A/prompt.md")
    assert "interrupted" in prompt and len(prompt) < 300


def test_the_judge_gets_the_users_words_in_order_with_the_question_that_they_answer(world):
    world.script({"A.1": answer("blocked", "Which database?")})
    run = world.submit(plan=[task("A")], code=None)
    run.do("tell", "SQLite.", "--watch").do("tell", "No, Postgres.", "--watch")
    prompt = run.read("judge/prompt.md")
    assert prompt.index("SQLite.") < prompt.index("No, Postgres.") < prompt.index("Which database?")
    revision = run.read("workers/revise/whole_prompt.md")
    assert revision.index("Postgres") < revision.index("Before that") < revision.index("SQLite")
