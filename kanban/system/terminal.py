"""A pseudo-terminal that stands in for the user's, which a program could otherwise type into."""

import os
import signal
import termios
import threading
import tty
from contextlib import suppress

STDIN, STDOUT = 0, 1


def open_like_own() -> tuple[int, int]:
    """Our end, and the program's."""
    ours, theirs = os.openpty()
    termios.tcsetattr(theirs, termios.TCSANOW, termios.tcgetattr(STDIN))
    _copy_size(ours)
    return ours, theirs


def relay(ours: int) -> None:
    """Pass every key on, Ctrl-C too, and show the output until the other end is closed."""
    usual = termios.tcgetattr(STDIN)
    signal.signal(signal.SIGWINCH, lambda *_: _copy_size(ours))
    _copy_size(ours)
    try:
        tty.setraw(STDIN, termios.TCSANOW)
        threading.Thread(target=_copy, args=(STDIN, ours), daemon=True).start()
        _copy(ours, STDOUT)
    finally:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        with suppress(termios.error):  # the user has closed the terminal
            termios.tcsetattr(STDIN, termios.TCSADRAIN, usual)


def _copy(source: int, target: int) -> None:
    with suppress(OSError):  # on Linux, that is how a terminal's end reads
        while data := os.read(source, 65536):
            while data:
                data = data[os.write(target, data) :]


def _copy_size(target: int) -> None:
    termios.tcsetwinsize(target, termios.tcgetwinsize(STDOUT))
