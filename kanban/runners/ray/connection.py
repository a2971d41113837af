"""Reaching a cluster, and knowing what it has."""

import os
import socket
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from kanban.core.errors import BadInput, KanbanError
from kanban.core.text import clip, listing
from kanban.locales import explain
from kanban.system import extras

NAMESPACE = "kanban"
TIMEOUT = 5.0

_connecting = threading.Lock()


class Unreachable(KanbanError):
    def __init__(self, address: str, cause: object) -> None:
        super().__init__("cluster_unreachable", address=address, cause=cause)


def check_address(address: str | None) -> None:
    """Check the address without importing Ray, which is slow and would retry for minutes."""
    extras.require("ray", "--runner ray")
    if not address or address == "local":
        raise BadInput("no_cluster")
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme not in ("", "ray") or not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), TIMEOUT).close()
    except ValueError:
        raise BadInput("no_cluster.address", address=address) from None
    except OSError as error:
        raise Unreachable(address, error.strerror or error) from None


def connect(address: str | None) -> Any:
    """Returns the `ray` module. One process has one connection."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with _connecting:
        import ray

        if not ray.is_initialized():
            check_address(address)
            try:
                ray.init(address, namespace=NAMESPACE, log_to_driver=False, logging_level="ERROR")
            except Exception as error:  # a wrong version raises errors of several kinds
                ray.shutdown()
                said = clip(" ".join(explain(error).split()), 600).rstrip(".")
                is_refusal = isinstance(error, ray.exceptions.AuthenticationError)
                if isinstance(error, ConnectionError) and not is_refusal:
                    raise Unreachable(address or "", said) from None
                raise KanbanError("cluster_refused", address=address, said=said) from None
    return ray


def nodes(ray: Any) -> dict[str, dict[str, float]]:
    """The total resources of each live node, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def is_open(ray: Any) -> bool:
    try:
        return bool(nodes(ray))
    except Exception:  # Ray's client raises many kinds of error for a lost connection
        return False


def can_meet(has: dict[str, float], needs: dict[str, float]) -> bool:
    return all(has.get(name, 0) >= amount for name, amount in needs.items())


def shortage(ray: Any, needs: dict[str, float]) -> str | None:
    """Why no node could ever take the request, if none could."""
    known = nodes(ray).values()
    if any(can_meet(has, needs) for has in known):
        return None
    most = {name: max((has.get(name, 0) for has in known), default=0) for name in needs}
    return f"No node of the cluster has {in_words(needs)}. The most on any node is {in_words(most)}"


def in_words(amounts: dict[str, float]) -> str:
    def one(name: str, amount: float) -> str:
        return f"{amount / 2**30:.3g} GiB of memory" if name == "memory" else f"{amount:g} {name}"

    return listing([one(*each) for each in amounts.items()])


def on_node(ray: Any, node_id: str, function: Callable[..., object], *arguments: object) -> Any:
    """Starts it there, once, whatever else the node is doing."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    place = NodeAffinitySchedulingStrategy(node_id, soft=False)
    task = ray.remote(function).options(num_cpus=0, max_retries=0, scheduling_strategy=place)
    return task.remote(*arguments)
