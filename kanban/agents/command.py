"""Any program: the prompt on its standard input, and the answer on its standard output."""

from kanban.agents.protocol import Activity, Agent, Call, Digest, Environment, Start
from kanban.core.messages import say
from kanban.core.model.attempt import ProviderError

TEMPORARY_FAILURE = 75  # EX_TEMPFAIL, from sysexits.h


class Command(Agent):
    """Nothing confines it. Naming it in a lane is the user's consent to that."""

    title = "The lane's program"
    program = ""
    how_to_install = say("hint.set_bin")
    how_to_log_in = "check its credentials"
    reports_tokens = False

    def start(self, call: Call, env: Environment) -> Start:
        told = {"SANDBOX": call.sandbox, "SCHEMA": call.schema, "MODEL": call.model}
        told["IMAGES"] = "\n".join(map(str, call.images))
        added = {f"KANBAN_{name}": str(value) for name, value in told.items() if value}
        return Start([call.program, *call.arguments], added)

    def read(self, line: bytes) -> list[Activity]:
        return [Activity("message", line.decode(errors="replace"), continues=True)]

    def conclude(self, digest: Digest, exit_code: int | None, env: Environment) -> None:
        digest.turn_completed = exit_code == 0
        if exit_code == TEMPORARY_FAILURE:
            digest.error = f"It exited with {exit_code}, which means to try again later"
            digest.provider_error = ProviderError("outage")
