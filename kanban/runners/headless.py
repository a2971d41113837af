"""The default runner: attempts run on this machine, with nothing to look at but their logs."""

from kanban.runners.protocol import Runner


class Headless(Runner):
    pass


RUNNER = Headless()
