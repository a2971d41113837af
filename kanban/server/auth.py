"""The token, and where a running server can be found. Loopback alone is not authentication."""

import hmac
import ipaddress
import os
import secrets
import time
from pathlib import Path

from kanban.config import locations
from kanban.core.errors import BadInput, Refused
from kanban.core.messages import say
from kanban.store import server_address
from kanban.system import files, locks

TICKET_SECONDS = 120


class Access:
    def __init__(self, runs_dir: Path) -> None:
        self._folder = server_address.folder(runs_dir)
        self._used_tickets: set[str] = set()
        self._started = time.time_ns()
        self._runs_dir = runs_dir
        # Taken out, so that no process which this one starts has it.
        self.token = os.environ.pop("KANBAN_TOKEN", "")
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise BadInput("bad_setting.token")
        self.token = self.token or files.head(self._folder / "token", 1000).strip()

    def lock(self) -> None:
        """Become the one server of this runs directory, for as long as this process lives."""
        locations.make_private(self._runs_dir)
        files.make_ignored_folder(self._folder, 0o700)
        if locks.take_lock(self._folder) is None:
            other = server_address.read(self._runs_dir)
            where = say("hint.server_address", url=other.url, pid=other.pid) if other else ""
            raise Refused("server_running", where=where, runs_dir=self._runs_dir)
        if not self.token:
            self.token = secrets.token_urlsafe(32)
            files.write(self._folder / "token", self.token, mode=0o600)

    def accepts(self, token: str) -> bool:
        return _equal(token, self.token)

    def worker_token(self) -> str:
        """It lets a pull worker claim and report, and decide nothing."""
        return self._sign("worker")

    def accepts_worker(self, token: str) -> bool:
        return _equal(token, self.worker_token())

    def cookie(self) -> str:
        return self._sign("cookie")

    def page_key(self) -> str:
        """A browser needs it as well as the cookie, which it sends to every port of the host.

        The page keeps it in its own storage, which pages on other ports cannot read.
        """
        return self._sign("page")

    def accepts_browser(self, cookie: str, page_key: str) -> bool:
        return _equal(cookie, self.cookie()) and _equal(page_key, self.page_key())

    def ticket(self) -> str:
        """A token that works once, for a link on a command line, where other users can see it."""
        claim = f"{time.time_ns()}.{secrets.token_hex(8)}"
        return f"{claim}.{self._sign(claim)}"

    def redeem(self, value: str) -> bool:
        claim, _, signature = value.rpartition(".")
        if value in self._used_tickets or not claim or not _equal(signature, self._sign(claim)):
            return self.accepts(value)
        self._used_tickets.add(value)
        issued = claim.partition(".")[0]
        # One that is older than this server may have been used on the one before.
        oldest = max(self._started, time.time_ns() - TICKET_SECONDS * 10**9)
        return issued.isdecimal() and int(issued) >= oldest

    def _sign(self, text: str) -> str:
        return hmac.digest(self.token.encode(), text.encode(errors="replace"), "sha256").hex()


def is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return host == "localhost"


def is_loopback(host: str) -> bool:
    return host == "localhost" or (is_address(host) and ipaddress.ip_address(host).is_loopback)


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
