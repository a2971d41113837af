"""The routes that show what all runs share: lanes, roles, workflows and the queue."""

from typing import Any

from kanban.config import locations
from kanban.core.model.record import Record
from kanban.operations.lanes import Lanes
from kanban.operations.workflows import Entry, entries, schema
from kanban.server.routes.runs import WorkspaceQuery
from kanban.store.index import Index
from kanban.views import team_view


class Roles(Record):
    roles: list[team_view.RoleView]


class Workflows(Record):
    workflows: list[Entry]


def lanes(index: Index) -> Lanes:
    """Each lane's health and load."""
    return Lanes.of(index.runs_dir)


def roles(index: Index, query: WorkspaceQuery) -> Roles:
    """The roles that a run in this workspace would have. With no `path`, also those in use."""
    if not query.path:
        return Roles(team_view.all_roles(index))
    return Roles(team_view.roles(index.runs_dir, locations.find_workspace(query.path)))


def workflows(query: WorkspaceQuery) -> Workflows:
    """The workflows that a run in this workspace can name, each with its definition."""
    return Workflows(entries(locations.find_workspace(query.path)))


def workflow_schema() -> dict[str, Any]:
    """The JSON Schema of a workflow file."""
    return schema()


def queue(index: Index) -> team_view.Queue:
    """The tasks that are ready, in their order, and what each waits for."""
    return team_view.queue(index)
