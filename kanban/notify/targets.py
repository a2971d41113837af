"""Sending one message to one target."""

import os
import signal
import subprocess
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.notify import matrix
from kanban.notify.notification import Notification, Undelivered
from kanban.system import extras

TIMEOUT = 30


class Target(Protocol):
    name: str  # safe to show
    keeps_card: bool = False

    def send(self, message: Notification, cards: dict[str, str]) -> None:
        """`cards` is kept for this run and target, from one call to the next."""


class Command(Target):
    name = "the command"

    def __init__(self, command: str) -> None:
        self._command = command

    def send(self, message: Notification, cards: dict[str, str]) -> None:
        with subprocess.Popen(
            ["/bin/sh", "-c", self._command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name != "KANBAN_TOKEN"},
            start_new_session=True,
        ) as process:
            try:
                process.communicate(msgspec.json.encode(message) + b"\n", TIMEOUT)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise Undelivered(f"it did not end within {TIMEOUT}s") from None
        if process.returncode:
            raise Undelivered(f"it exited with code {process.returncode}")


class Service(Target):
    def __init__(self, plugin: Any) -> None:
        self._plugin, self.name = plugin, str(plugin.service_name)

    def send(self, message: Notification, cards: dict[str, str]) -> None:
        import apprise

        is_good = message.passed or (message.event, message.status) == ("ended", "completed")
        kind = "success" if is_good else "warning" if message.event != "ended" else "info"
        sender = apprise.Apprise(self._plugin)
        # As text, so that a label can hold no markup and no mention.
        if not sender.notify(message.body, f"kanban: {message.label}", kind, body_format="text"):
            raise Undelivered("it was refused, or could not be reached")  # Apprise gives no cause


def for_url(url: str) -> Target:
    extras.require("notify", say("subject.notifying"))
    import apprise

    if not (plugin := apprise.Apprise.instantiate(url)):
        scheme = url.partition("://")[0][:20] if "://" in url else "no scheme"
        raise BadInput("bad_config.notify_url", scheme=scheme)
    return matrix.Card(plugin, url) if matrix.takes_cards(plugin, url) else Service(plugin)
