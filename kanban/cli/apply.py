"""`apply`."""

from kanban.cli.derive import takes_request
from kanban.cli.output import printable, session
from kanban.core.text import count
from kanban.operations import delivery
from kanban.views import run_view

MOST_LISTED = 30


@takes_request
def apply(request: delivery.Applying) -> None:
    """Write a run's changes into your working tree, keeping your own edits. All or nothing."""
    directory, paths = delivery.apply(session.caller(), request)
    view = run_view.view(directory)

    def show() -> None:
        if not paths:
            print("Nothing to do: your working tree already has the run's changes.")
            return
        print(printable(f"Changed {count(len(paths), 'file')} in {view.repository_path}:"))
        for path in paths[:MOST_LISTED]:
            print(f"  {printable(path)}")
        if len(paths) > MOST_LISTED:
            print("  ...")
        print("Nothing was staged or committed.")

    session.reply(show, run=view, files=paths)
