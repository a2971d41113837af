"""The description of a run's pull request, which is written again when the run's code changes.

The pull request's gate runs this module as a program, because the engine cannot import views.
"""

import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from kanban.core.errors import KanbanError
from kanban.core.model.run import PULL_REQUEST, Run
from kanban.core.text import clip
from kanban.locales import explain
from kanban.operations import gh
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import report, run_view
from kanban.views.pull_request import description

LONGEST = 60_000  # GitHub takes 65,536 characters, and people may add some
_START = "<!-- kanban rewrites this part after each push. Write above or below it. -->"
_END = "<!-- End of kanban's part. -->"
_OURS = re.compile(f"{re.escape(_START)}.*{re.escape(_END)}", re.DOTALL)


class _Body(msgspec.Struct):
    body: str | None


def text(directory: RunDir, run: Run) -> str:
    # A run that follows a pull request has passed, although it has not ended.
    view = replace(run_view.view(directory, run), includes_uncommitted=False, passed=True)
    view.decisions = [each for each in view.decisions if each.gate != PULL_REQUEST.id]
    written = clip(description(view, report.report(directory, run)), LONGEST)
    return f"{_START}\n\n{written}\n{_END}"


def refresh(directory: RunDir, run: Run) -> None:
    """What people have written around it stays. If they have removed its marks, all of it does."""
    assert run.pull_request and run.pull_request.url
    url, workspace = urlsplit(run.pull_request.url), Path(run.workspace_path)
    _, owner, repository, _, number = url.path.split("/")
    # `gh pr edit` fails in older versions, which ask for a field that GitHub has removed.
    api = ["api", f"repos/{owner}/{repository}/pulls/{number}", f"--hostname={url.hostname}"]
    old = msgspec.json.decode(gh.call(api, workspace), type=_Body).body or ""
    new = _OURS.sub(lambda _: text(directory, run), old)
    if new != old:
        gh.call([*api, "--method=PATCH", "--field=body=@-"], workspace, new)


if __name__ == "__main__":
    run_dir = RunDir(Path(sys.argv[1]))
    try:
        refresh(run_dir, journal.load(run_dir))
    except KanbanError as error:
        sys.exit(explain(error))
