"""A mock of GitHub for the real `gh`."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import UnixStreamServer
from tempfile import TemporaryDirectory

import pytest

from tests.support.world import program


def pull_request(
    head="head", checks=(), reviews=(), *, suites=(), fork=None, earlier=None, **fields
):
    """`earlier` has the checks and suites of the commits `previous`, `base` and `merged N`."""
    return {
        "earlier": earlier or {},
        "baseRefName": "main",
        "createdAt": "2020-01-01T00:00:00Z",
        "id": f"PR of {fork}",
        "url": "https://github.com/o/r/pull/1",
        "state": "OPEN",
        "mergeable": "MERGEABLE",
        "headRefOid": head,
        "isCrossRepository": bool(fork),
        "headRepositoryOwner": {"login": fork or "o"},
        "lists": {
            "contexts": checks,
            "checkSuites": suites,
            "reviews": reviews,
            "reviewThreads": threads(reviews),
        },
        **fields,
    }


def threads(reviews):
    comments = (each for review in reviews for each in review["comments"]["nodes"])
    return [
        {"isResolved": each.get("resolved", False), "comments": {"nodes": [{"id": each["id"]}]}}
        for each in comments
    ]


def suite(state, *, event="pull_request", workflow="CI", day=1, app="actions"):
    is_running = state in ("QUEUED", "IN_PROGRESS", "WAITING")
    run = {"event": event, "url": "", "workflow": {"id": workflow, "name": "CI"}}
    return {
        "status": state if is_running else "COMPLETED",
        "conclusion": None if is_running else state,
        "createdAt": f"2020-01-0{day}T00:00:00Z",
        "app": {"id": app, "name": app},
        "workflowRun": run if workflow else None,
    }


def check(state, name="test", **of_suite):
    parent = suite(state, **of_suite)
    return {
        "name": name,
        "status": parent["status"],
        "conclusion": parent["conclusion"],
        "startedAt": parent["createdAt"],
        "checkSuite": {"app": parent["app"], "workflowRun": parent["workflowRun"]},
    }


def review(
    state, commit="head", *, login="r", association="MEMBER", can_push=True, comments=(), **fields
):
    return {
        "id": f"{login} {state}",
        "author": {"login": login} if login else None,
        "authorAssociation": association,
        "authorCanPushToRepository": can_push,
        "state": state,
        "body": "Rename it.",
        "commit": {"oid": commit} if commit else None,
        "comments": {"nodes": list(comments)},
        **fields,
    }


def comment(body, line=3, **fields):
    place = {"path": "a.txt", "line": line, "originalLine": 7}
    return {"id": body, "body": body, **place, "isMinimized": False, "replyTo": None, **fields}


class Project:
    """The repository `o/r`. Its branches are in a bare repository, as are those of a fork."""

    def __init__(self, world, server):
        self.world, self.opened = world, []
        self.checks, self.reviews, self.fields = lambda head: [check("QUEUED")], [], {}
        self.path = self.add_remote("origin", "o")
        # An older `gh` wants a remote on GitHub, which git is not allowed to reach.
        world.git("remote", "add", "web", "https://github.com/o/r.git")
        world.env["GIT_ALLOW_PROTOCOL"] = "file"
        server.pulls, server.open, server.opened = self.pulls, self.open, self.opened

    def add_remote(self, name, owner):
        path = self.world.root / owner / "r.git"
        self.world.git("clone", "-q", "--bare", ".", str(path))
        self.world.git("remote", "add", name, str(path))
        return path

    def git(self, *args):
        return self.world.git(*args, cwd=self.path)

    def open(self, asked):
        self.opened.append(asked)
        return f"https://github.com/o/r/pull/{len(self.opened)}"

    def pulls(self):
        found = []
        for number, asked in enumerate(self.opened, 1):
            owner, _, branch = asked["headRefName"].rpartition(":")
            path = self.world.root / (owner or "o") / "r.git"
            head = self.world.git("rev-parse", "--revs-only", branch, cwd=path)
            pull = pull_request(head, self.checks(head), self.reviews, fork=owner, number=number)
            pull |= {"id": f"PR {number}", "url": f"https://github.com/o/r/pull/{number}"}
            found.append(pull | {"headRefName": branch, "baseRefName": asked["baseRefName"]})
            found[-1] |= self.fields.get(number, {})
        return found


class GitHub(BaseHTTPRequestHandler):
    """Its API, as far as the gate's adapter, `--issue` and `land --pr` use it."""

    def do_GET(self):
        if job := re.fullmatch(r"/repos/o/r/actions/jobs/(\d+)/logs", self.path):
            log = self.server.logs.get(int(job[1]))
            self.send(log or b"Gone", "text/plain", 200 if log else 410)
            return
        if pull := self.opened_pull():
            self.reply(pull)
            return
        if found := re.match(r"/repos/o/r/(rules/)?branches/", self.path):
            self.reply(*(self.server.rules if found[1] else self.server.branch))
            return
        login = self.path.removeprefix("/repos/o/r/collaborators/").removesuffix("/permission")
        if permission := self.server.permissions.get(login):
            self.reply({"permission": permission})
        else:
            self.reply({"message": "Must have push access to view collaborator permission."}, 403)

    def do_PATCH(self):
        self.opened_pull().update(self.read_json())
        self.reply(self.opened_pull())

    def opened_pull(self):
        found = re.fullmatch(r"/repos/o/r/pulls/(\d+)", self.path)
        return found and self.server.opened[int(found[1]) - 1]

    def read_json(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def do_POST(self):
        asked = self.read_json()
        query, variables = asked["query"], asked.get("variables", {})
        if "fragment item" in query:
            data = {"node": self.page(query, variables)}
        elif "states: MERGED" in query:
            data = {"node": self.history(variables)}
        elif "createPullRequest" in query:
            url = self.server.open(variables["input"])
            data = {"createPullRequest": {"pullRequest": {"id": "new", "url": url}}}
        elif "RepositoryInfo" in query:
            data = {"repository": {"id": "R", "name": "r", "owner": {"login": "o"}}}
        elif "node(" in query:  # an issue's comments
            data = {"node": {"comments": self.server.issue["comments"]}}
        elif "pullRequest" in query:
            pulls = self.server.listed = self.server.pulls()
            if "pr_number" in variables:
                data = {"repository": {"pullRequest": pulls[variables["pr_number"] - 1]}}
            else:
                data = {"repository": {"pullRequests": {"nodes": pulls}}}
        else:
            issue = self.server.issues.get(variables.get("number"), self.server.issue)
            data = {"repository": {"hasIssuesEnabled": True, "issue": issue}}
        self.reply({"data": data})

    def listed(self, variables):
        (pull,) = (each for each in self.server.listed if each["id"] == variables["id"])
        return pull

    def history(self, variables):
        pull = self.listed(variables)
        commits = [*({"previous"} & pull["earlier"].keys()), pull["headRefOid"]]
        merged = [{"headRefOid": oid} for oid in pull["earlier"] if oid.startswith("merged")]
        return {
            "baseRefOid": "base",
            "commits": {"nodes": [{"commit": {"oid": oid}} for oid in commits]},
            "repository": {"pullRequests": {"nodes": merged}},
        }

    def page(self, query, variables):
        pull = self.listed(variables)
        (name,) = (name for name in pull["lists"] if f"{name}(" in query)
        items, start = pull["lists"][name], int(variables.get("after", 0))
        if (commit := re.search(r'oid: "(.*?)"', query)) and commit[1] != pull["headRefOid"]:
            both = pull["earlier"].get(commit[1], [])
            items = [each for each in both if ("app" in each) == (name == "checkSuites")]
        more = {"hasNextPage": start + 100 < len(items), "endCursor": str(start + 100)}
        page = {name: {"nodes": items[start : start + 100], "pageInfo": more}}
        if name == "contexts":
            page = {"statusCheckRollup": page if items else None}
        return page if name.startswith("review") else {"repository": {"object": page}}

    def reply(self, answer, status=200):
        self.send(json.dumps(answer).encode(), "application/json", status)

    def send(self, body, kind, status=200):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def github(world):
    with serving(world) as server:
        yield server


@contextmanager
def serving(world):
    """The real `gh`, with all of its traffic sent to a socket."""
    program("gh")
    with TemporaryDirectory() as short, UnixStreamServer(f"{short}/s", GitHub) as server:
        server.pulls, server.issue, server.permissions, server.logs = list, None, {}, {}
        server.branch, server.rules = ({"protected": False}, 200), ([], 200)  # with their status
        server.issues = {}  # by number; any other is `issue`
        world.write(
            {".config/gh/config.yml": f'version: "1"\nhttp_unix_socket: {short}/s\n'}, world.home
        )
        world.env |= {"GH_TOKEN": "none", "GH_NO_UPDATE_NOTIFIER": "1", "GH_REPO": "o/r"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
