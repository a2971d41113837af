"""One message for each run in a Matrix room, edited as the run goes on.

Apprise cannot edit a message. Its plugin still finds the server, logs in, joins rooms and makes
each request, so that a URL means here what it means to Apprise.
"""

import re
from typing import Any
from urllib.parse import quote

from kanban.notify.notification import Notification, Undelivered

# From room version 12, an id is a SHA-256 hash in URL-safe base64, and names no server.
HASH_ROOM_ID = re.compile(r"![\w-]{43}")


def takes_cards(plugin: Any, url: str) -> bool:
    """Webhooks, direct messages and URLs that ask for encryption are left to Apprise."""
    if type(plugin).__name__ != "NotifyMatrix":
        return False
    options = plugin.parse_url(url)
    wants_encryption = options.get("e2ee", options.get("autoverify"))
    return plugin.mode == "off" and bool(plugin.rooms) and not (plugin.users or wants_encryption)


class Card:
    name = "Matrix"
    keeps_card = True

    def __init__(self, plugin: Any, url: str) -> None:
        self._plugin = plugin
        self._discovers = plugin.discovery
        self._type = f"m.{plugin.msgtype}" if "msgtype" in plugin.parse_url(url) else "m.notice"
        plugin.e2ee = False  # or a room that it creates would expect encrypted messages
        plugin.request_rate_per_sec = 0  # it still waits when the server asks it to

    def send(self, message: Notification, cards: dict[str, str]) -> None:
        try:
            self._find_server()
            self._log_in()
            for room in self._plugin.rooms:
                self._show(message, room, cards)
        finally:
            # Otherwise the plugin logs out when it is deleted, and other runs share the device.
            self._plugin.access_token = None

    def _show(self, message: Notification, room: str, cards: dict[str, str]) -> None:
        if room not in cards:
            cards[room] = self._join(room)
        text = {"msgtype": self._type, "body": f"{message.label}\n{message.body}", "m.mentions": {}}
        content: dict[str, Any] = text
        if first := cards.get(f"{room} event"):
            relation = {"rel_type": "m.replace", "event_id": first}
            content = {**text, "m.new_content": text, "m.relates_to": relation}
        # The server drops a repeat that has the same transaction id.
        path = f"rooms/{quote(cards[room], '')}/send/m.room.message/{quote(message.id, '')}"
        cards.setdefault(f"{room} event", self._call("PUT", path, content)["event_id"])

    def _find_server(self) -> None:
        """If the host's `.well-known` is broken, the host itself may still be the server."""
        from apprise.exception import AppriseException

        self._plugin.discovery = self._discovers
        try:
            self._plugin.server_discovery()
        except AppriseException:
            self._plugin.discovery = False

    def _log_in(self) -> None:
        plugin = self._plugin
        if plugin.password and not plugin.user:
            plugin.access_token = plugin.password
            return
        plugin.device_id = "kanban"  # or each message would leave a new device on the account
        if not (plugin._login() or plugin._register()):
            raise Undelivered("it refused the login, or could not be reached")

    def _join(self, room: str) -> str:
        plugin = self._plugin
        if not HASH_ROOM_ID.fullmatch(room):
            if not plugin.user_id:
                plugin._whoami()
            plugin.home_server = plugin.home_server or plugin.host
            if room_id := plugin._room_join(room):
                return str(room_id)
            if ":" not in room:
                raise Undelivered("it refused to join a room, or could not be reached")
        # Apprise appends a server to a version 12 id, and rejects a server name that has a port.
        name = room if room.startswith(("!", "#")) else f"#{room}"
        return str(self._call("POST", f"join/{quote(name, '')}", {})["room_id"])

    def _call(self, method: str, path: str, body: Any) -> Any:
        is_ok, response, code = self._plugin._fetch(f"/{path}", payload=body, method=method)
        if is_ok:
            return response
        if code == 500:  # also the plugin's code for a failed connection
            raise Undelivered("it failed, or could not be reached")
        raise Undelivered(f"it answered {code} to {path.partition('/')[0]}")
