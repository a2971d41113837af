"""A digest of what a person sees of a run, to refuse a decision made on an outdated view."""

from zlib import crc32

from kanban.core.model.run import Run


def of(run: Run) -> str:
    """It changes with the plan, the stage, a failure, the settings, and the code once that rests.

    It stays the same while agents merely get on with their tasks, so one task's question can be
    answered while others finish.
    """
    added = (task.added_at for task in run.tasks.values() if task.kind not in ("permit", "trial"))
    seen = (
        run.stage,
        max(added, default=run.created_at).timestamp(),
        [(task.id, len(task.attempts)) for task in run.stuck()],
        len(run.setting_changes),
        run.tip if run.open_gate() or not run.stage else None,
    )
    return f"{crc32(repr(seen).encode()):08x}"
