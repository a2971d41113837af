"""The routes of pull workers. The workers' token opens these, and no others."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from kanban.operations import pull_workers
from kanban.server.routing import Body, Reply
from kanban.store.index import Index


class Claiming(Body):
    role: str
    member: str
    lane: str | None = None
    wait: Annotated[float, Meta(ge=0, le=3600)] = 0  # seconds
    lease_seconds: float | None = None


class OfClaim(Body):
    attempt: str


class Completing(OfClaim):
    outcome: str | None = None
    result: dict[str, Any] | str | None = None


class Failing(OfClaim):
    error: str
    provider_error: bool = False


class Offered(pull_workers.Offer):
    ok: bool = True


class Received(Reply):
    receipt: pull_workers.Receipt


async def claim(index: Index, body: Claiming, request: Request) -> Offered:
    """Take the next task of a role. With nothing to take within `wait` seconds, `claim` is null."""
    who, offer = pull_workers.worker(body.role, body.member, body.lane), pull_workers.Offer(None)
    for is_worth_trying in pull_workers.chances(index, body.wait):
        if is_worth_trying:
            offer = await run_in_threadpool(pull_workers.claim, index, who, body.lease_seconds)
        if offer.claim or not body.wait:
            break
        await asyncio.sleep(pull_workers.LOOK)  # so that those who wait hold no thread
        if await request.is_disconnected():
            break
    return Offered(**asdict(offer))


def heartbeat(index: Index, body: OfClaim) -> Received:
    """Renew the lease of a claimed task."""
    return Received(pull_workers.heartbeat(index, body.attempt))


def complete(index: Index, body: Completing) -> Received:
    """Report a claimed task as done. The workdir's edits land on the run's branch."""
    return Received(pull_workers.complete(index, body.attempt, body.outcome, body.result))


def fail(index: Index, body: Failing) -> Received:
    """Give a claimed task back. With `providerError` its lane is parked, and no retry is spent."""
    return Received(pull_workers.fail(index, body.attempt, body.error, body.provider_error))
