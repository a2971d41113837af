"""One message for each run in a Matrix room, edited as the run goes on. Apprise cannot edit."""

from typing import Any
from urllib.parse import quote

from kanban.notify.message import Message, Undelivered

TIMEOUT = 15


def takes_cards(plugin: Any) -> bool:
    """A webhook or a direct message has no event to edit, and is left to Apprise."""
    is_matrix = type(plugin).__name__ == "NotifyMatrix"
    return is_matrix and plugin.mode == "off" and bool(plugin.rooms) and not plugin.users


class Card:
    name = "Matrix"
    keeps_card = True

    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin
        port = f":{plugin.port}" if plugin.port else ""
        self._base = f"http{'s' * plugin.secure}://{plugin.host}{port}/_matrix/client/v3"
        self._token = None if plugin.user else plugin.password

    def send(self, message: Message, cards: dict[str, str]) -> None:
        token = self._token or self._log_in()
        text = {"msgtype": "m.notice", "body": f"{message.label}\n{message.body}", "m.mentions": {}}
        for room in self._plugin.rooms:
            if room not in cards:
                name = room if ":" in room else f"{room}:{self._plugin.host}"
                name = name if name.startswith(("!", "#")) else f"#{name}"
                cards[room] = self._call("POST", f"join/{quote(name, '')}", {}, token)["room_id"]
            content: dict[str, Any] = text
            if first := cards.get(f"{room} event"):
                relation = {"rel_type": "m.replace", "event_id": first}
                content = {**text, "m.new_content": text, "m.relates_to": relation}
            # The server drops a repeat that has the same transaction id.
            path = f"rooms/{quote(cards[room], '')}/send/m.room.message/{quote(message.id, '')}"
            cards.setdefault(f"{room} event", self._call("PUT", path, content, token)["event_id"])

    def _log_in(self) -> str:
        body = {
            "type": "m.login.password",
            "identifier": {"type": "m.id.user", "user": self._plugin.user},
            "password": self._plugin.password,
            "device_id": "kanban",  # or each message would leave a new device on the account
        }
        return str(self._call("POST", "login", body, None)["access_token"])

    def _call(self, method: str, path: str, body: Any, token: str | None) -> Any:
        import requests

        try:
            response = requests.request(
                method,
                f"{self._base}/{path}",
                json=body,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                verify=self._plugin.verify_certificate,
                timeout=TIMEOUT,
            )
            if not response.ok:
                raise Undelivered(f"it answered {response.status_code} to {path.partition('/')[0]}")
            return response.json()
        except requests.RequestException as error:
            raise Undelivered(type(error).__name__) from None
