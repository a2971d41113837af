"""`tell`, threads that are handed over, and images, by what each real agent sends to its model."""

import base64
import json
import shutil
import threading
from itertools import product
from pathlib import Path

import pytest

from kanban.agents.gemini import READ_IMAGES
from tests.support.mock_model import codex_program
from tests.support.other_mocks import mock_for
from tests.support.pictures import png
from tests.support.real_agents import agent_program
from tests.support.world import task, verdict, wait_for

ONE_TASK = {"tasks": [task("A")], "finalJudgeRequired": False}
REPORT = {"outcome": "done", "summary": "Done.", "followUps": [], "commitMessage": "Do it"}
DONE = {"message": json.dumps(REPORT)}
PLANNED = task("A", name="Do it", role="worker", sandbox=None)
PLANNED |= {"optionalDependsOn": [], "expectedArtifacts": []}
PLAN = {"message": json.dumps({"summary": "One task.", "question": "", "tasks": [PLANNED]})}
HANG = "The request stays open."
TOO_LONG = {  # in each provider's words
    "codex": {"code": "context_length_exceeded", "message": "It exceeds the context window."},
    "claude": {"message": "prompt is too long: 250000 tokens > 200000 maximum"},
    "opencode": {"code": "context_length_exceeded", "message": "It exceeds the context window."},
    "gemini": {"message": "The input token count (9) exceeds the maximum number of tokens (8)."},
}
THREADS = {
    "codex": ".codex/sessions",
    "claude": ".claude/projects",
    "opencode": ".local/share/opencode",
    "gemini": ".gemini/tmp",
}
QUICK = ["codex", "claude"]  # the others take seconds to start


class Model:
    """A real agent plans and works, and the scripted one judges. `steps` answer its requests."""

    def __init__(self, world, name):
        self.world, self.name, self.steps, self.replies = world, name, [], 0
        self.hangs, self.is_over = threading.Semaphore(0), threading.Event()
        self.program = codex_program() if name == "codex" else agent_program(name)
        self.mock = mock_for(name, self.answer)
        world.env |= self.mock.configure(world.home)
        self.configure()

    def configure(self, settings="", worker=""):
        lane = f"agent = '{self.name}'\nbin = '{self.program}'\nmodel = '{self.mock.model}'"
        shell = "" if self.name == "codex" or worker else "allow_shell = true"
        self.world.configure(
            f"max_retries = 0\n{settings}\n[lanes.real]\n{lane}\n{shell}\n"
            f"[roles.planner]\nlanes = 'real'\n[roles.judge]\nlanes = 'codex'\n"
            f"[roles.worker]\nlanes = 'real'\n{worker}"
        )

    def answer(self, prompt, results):
        # Gemini CLI cannot attach an image, so its model is asked to read it.
        if images := prompt.partition(READ_IMAGES)[2].split()[results:]:
            self.replies += 1
            return {"read": images[0]}
        step = self.steps.pop(0)
        if step == HANG:
            self.hangs.release()
            self.is_over.wait()
            return DONE
        self.replies += 1
        if "edit" in step:
            spec = max(self.world.runs_dir.glob("*/workers/*/spec.json"), key=_written)
            seen = json.loads((spec.with_name("keeper.jsonl")).read_text().split("\n")[-1])["seen"]
            cwd = Path(json.loads(spec.read_text())["cwd"])
            folder = self.world.repo if seen["sandbox"] == "namespaces" else cwd
            return {"write": (folder / step["edit"], "new")}
        return step

    def hangs_until(self, text):
        """Only a request that holds the text takes a step."""

        def script(prompt, results):
            if self.times(text):
                return self.answer(prompt, results)
            self.is_over.wait()
            return DONE

        self.mock.script = script

    def await_open_request(self):
        assert self.hangs.acquire(timeout=90)

    def times(self, text):
        """How often the latest request holds it, anywhere."""
        return json.dumps(self.mock.requests[-1].body).count(text)

    def images(self):
        return self.times(base64.b64encode(png())[:20].decode())


def _written(path):
    return path.stat().st_mtime


@pytest.fixture(params=list(THREADS))
def model(request, world):
    model = Model(world, request.param)
    with model.mock:
        yield model
        model.is_over.set()


def threads_of(run, *task_ids):
    attempts = [attempt for each in task_ids for attempt in run.task(each)["attempts"]]
    return {attempt["ending"]["threadId"] for attempt in attempts}


def test_messages_arrive_once_during_a_command_and_during_open_requests(world, model):
    world.write({"with the job.dat": png(), "later, too.png": png()}, world.root)
    command = {"shell": "touch begun.txt; sleep 300 & sleep 301; true"}
    model.steps = [{"edit": "early.txt"}, command, {"edit": "middle.txt"}, HANG, HANG, HANG]
    run = world.submit("-d", "--input", world.root / "with the job.dat", plan=ONE_TASK)
    wait_for(lambda: list(run.dir.glob("worktrees/*/begun.txt")))
    assert model.images() == 1
    run.do("tell", "Use tabs.")
    model.await_open_request()
    run.do("tell", "Name it Ada.", "--input", world.root / "later, too.png")
    model.await_open_request()
    run.do("tell", "No emoji.")
    model.await_open_request()
    model.hangs_until("Be kind.")
    model.steps = [{"edit": "late.txt"}, DONE]
    run.do("tell", "Be brief.").do("tell", "Be kind.", "--watch")

    assert run["status"] == "completed", run["reason"]
    assert set(run.endings("A")[:-1]) == {"told"} and len(threads_of(run, "A")) == 1
    assert run.files() == ["a.txt", "begun.txt", "early.txt", "late.txt", "middle.txt"]
    said = ["Do the job.", "Use tabs.", "Name it Ada.", "No emoji.", "Be brief.", "Be kind."]
    assert {text: model.times(text) for text in said} == dict.fromkeys(said, 1)
    assert model.images() == 2 and model.times("middle.txt")
    # opencode counts a reply only once its command has ended.
    assert run["tokens"] == 120 * (model.replies - (model.name == "opencode"))


@pytest.mark.parametrize(
    ("model", "moment"),
    [*product(QUICK, ["launched", "named its thread"]), *product(THREADS, ["asked its model"])],
    indirect=["model"],
)
def test_a_message_as_the_agent_starts_neither_loses_nor_repeats_the_prompt(world, model, moment):
    model.steps = [DONE]
    model.hangs_until("Use tabs.")
    run = world.submit("-d", plan=ONE_TASK)
    events = run.dir / "workers/A/events.jsonl"
    wait_for(events.exists)
    if moment == "asked its model":
        wait_for(lambda: model.mock.requests)
    elif moment == "named its thread":
        wait_for(lambda: events.stat().st_size)
    assert run.do("tell", "Use tabs.", "--watch")["status"] == "completed", run["reason"]
    assert run.endings("A")[0] == "told" and run.state()["tasks"]["A"]["spent"] == {}
    assert (model.times("Do the job."), model.times("Use tabs.")) == (1, 1)


def test_one_thread_plans_works_asks_fixes_and_revises(world, model):
    world.write({"shot.png": png()}, world.root)
    world.script({"judge.1": verdict("partial", "Add the fix.")})
    blocked = {"message": json.dumps(REPORT | {"outcome": "blocked", "summary": "Which name?"})}
    model.steps = [PLAN, {"edit": "work.txt"}, blocked]
    run = world.submit("--input", world.root / "shot.png", code=None)
    assert "Which name?" in run["reason"]
    model.steps = [DONE, {"edit": "fix.txt"}, DONE, {"edit": "revision.txt"}, DONE]
    assert run.do("tell", "Name it Ada.", "--watch")["passed"]
    assert run.do("tell", "One thing more.", "--watch")["passed"]

    assert run.files() == ["a.txt", "fix.txt", "revision.txt", "work.txt"]
    assert len(threads_of(run, "planner", "A", "fix", "revise")) == 1
    said = ["Do the job.", "# How to work", "Name it Ada.", "Add the fix.", "One thing more."]
    assert {text: model.times(text) for text in said} == dict.fromkeys(said, 1)
    assert model.images() == 1
    takes_schema = model.name in ("codex", "claude")
    form = json.dumps([model.mock.requests[-1].body.get(key) for key in ("text", "tools")])
    assert "optionalDependsOn" not in form and ("followUps" in form) == takes_schema
    judges = 3
    assert run["tokens"] == 120 * (model.replies + judges)


def test_a_worker_in_another_folder_than_its_planner_needs_one_attempt(world, model):
    model.configure("sandbox = false\nsetup = 'true'")  # so the planner has a worktree of its own
    model.steps = [PLAN, {"edit": "work.txt"}, DONE]
    run = world.submit()
    assert run.endings("A") == ["ok"] and run.files() == ["a.txt", "work.txt"]
    assert len(threads_of(run, "planner", "A")) == (1 if model.name in ("codex", "claude") else 2)
    assert model.times("Do the job.") == 1 and run["tokens"] == 4 * 120


@pytest.mark.parametrize("model", QUICK, indirect=True)
def test_a_question_is_followed_up_in_its_thread(world, model):
    answer = {"message": json.dumps({"outcome": "done", "summary": "Because."})}
    model.steps = [answer, answer]
    run = world.submit("--ask").do("tell", "And why so?", "--watch")
    assert run["status"] == "completed" and len(threads_of(run, "answer", "answer-2")) == 1
    said = ["Do the job.", "# How to answer", "And why so?"]
    assert [model.times(text) for text in said] == [1, 1, 1] and run["tokens"] == 2 * 120


@pytest.mark.parametrize("trouble", ["gone", "too long"])
def test_a_thread_that_cannot_go_on_is_replaced_at_no_cost(world, model, trouble):
    model.steps = [DONE]
    run = world.submit(plan=ONE_TASK)
    if trouble == "gone":
        shutil.rmtree(world.home / THREADS[model.name])
    is_summarised = (model.name, trouble) == ("opencode", "too long")  # it does that by itself

    def script(prompt, results):
        fits = not model.times("# Your part: A") if is_summarised else "<job>" in prompt
        refusal = {"status": 400, "error": TOO_LONG[model.name]}
        return model.answer(prompt, results) if fits else refusal

    model.steps, model.mock.script = [{"edit": "revision.txt"}, DONE], script
    assert run.do("tell", "One thing more.", "--watch")["status"] == "completed"
    assert run.endings("revise") in (["no_thread", "ok"], ["ok"])
    assert run.state()["tasks"]["revise"]["spent"] == {} and "revision.txt" in run.files()
    assert model.times("One thing more.") == 1 and (
        is_summarised or model.times("Do the job.") == 1
    )


@pytest.mark.parametrize("model", ["claude"], indirect=True)
def test_a_message_does_not_approve_a_request_for_permission(world, model):
    model.configure(worker="permissions = 'ask'")
    model.steps = [{"shell": f"touch {world.scripts}/did-it"}, DONE]
    run = world.submit(plan=ONE_TASK, code=3)
    run.do("tell", "Yes, go ahead.")
    wait_for(lambda: run.do("status")["status"] == "completed")
    assert run.task("permit")["outcome"] == "void" and not (world.scripts / "did-it").exists()
    assert model.times("Yes, go ahead.") == 1 and len(threads_of(run, "A")) == 1
