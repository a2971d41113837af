"""Comments typed in the review, by what the real Codex sends to its model."""

from playwright.sync_api import expect

from tests.real_agents.test_threads import DONE, HANG, ONE_TASK, Model
from tests.support.browser import answer, press


def test_comments_reach_codex_while_it_works_and_as_a_revision(world, page):
    def send(text):
        press(page, "Comment on made.txt:1")
        page.keyboard.type(text)
        press(page, "Send comments (1)")
        answer(page, "Send comments (1)")
        run.do("wait")

    model = Model(world, "codex")
    model.steps = [{"edit": "made.txt"}, HANG, DONE, {"edit": "revised.txt"}, DONE]
    with model.mock:
        try:
            run = world.submit("-d", plan=ONE_TASK)
            model.await_open_request()
            page.visit("runs", run.id, "review?task=A")
            send("Say `$old` <here>.")
            assert model.times(r"made.txt:1 (in the changes of A)\n> new\nSay `$old` <here>.") == 1

            page.get_by_role("link", name="Show all").click()
            expect(page.get_by_text("Only the changes of")).to_have_count(0)
            send("End with a newline.")
            assert model.times(r"made.txt:1\n> new\nEnd with a newline.") == 1
            assert run.files() == ["a.txt", "made.txt", "revised.txt"]
        finally:
            model.is_over.set()
