"""A command on a terminal of its own, as a person would run it."""

import os
import select
import subprocess
import sys
import termios

from tests.support.world import KANBAN, wait_for

_LOG_IN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, world, *args, columns=100):
        self.keys, self.device = os.openpty()
        termios.tcsetwinsize(self.keys, (30, columns))
        self.unread = self.seen = ""
        argv = [sys.executable, "-c", _LOG_IN, *KANBAN, *map(str, args)]
        env = world.env | {"TERM": "xterm"}
        self.process = subprocess.Popen(argv, stdin=self.device, cwd=world.repo, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keys)
        os.close(self.device)

    def type(self, text):
        os.write(self.keys, text.encode())

    def expect(self, text):
        try:
            wait_for(lambda: self._read() and text in self.unread)
        except AssertionError:
            raise AssertionError(f"{text!r} never came after {self.seen!r}") from None
        self.unread = self.unread.partition(text)[2]

    def exit_code(self):
        wait_for(lambda: self._read() and self.process.poll() is not None)
        self._read()
        return self.process.returncode

    def _read(self):
        while select.select([self.keys], [], [], 0)[0]:
            text = os.read(self.keys, 65536).decode(errors="replace")
            self.unread, self.seen = self.unread + text, self.seen + text
        return True
