"""A program that confines itself and then becomes a command: `confine.py LIMITS COMMAND...`.

It is a process of its own because confinement cannot be undone, and because nono is slow to
import. If any step fails, the command does not run.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import nono_py as nono

DEVICES = (
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/shm"),
    *("/dev/stdout", "/dev/stderr"),
)
# Landlock always allows these.
SEATBELT_RULES = ("(allow file-read-metadata)", "(allow ipc-posix-sem*)")
TRIES = 20

# From linux/landlock.h. The calls have the same numbers on every processor.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
GET_VERSION = PATH_BENEATH = 1
REFER, RESOLVE_UNIX = 1 << 13, 1 << 16
ABI_WITH_TRUNCATE, ABI_WITH_RESOLVE_UNIX = 3, 9
# From linux/capability.h. The first eight are over files, users and signals.
CAPABILITY_VERSION, ORDINARY_CAPABILITIES = 0x20080522, 0xFF


def confine(hidden: list[str], readable: list[str], writable: list[str], network: bool) -> None:
    if sys.platform == "linux" and _landlock_abi() < ABI_WITH_TRUNCATE:
        raise RuntimeError("Landlock before Linux 6.2 lets a command empty any file")
    for tries_left in reversed(range(TRIES)):
        try:
            _apply(hidden, readable, writable, network)
            break
        except RuntimeError:  # as when a file beside a hidden one has just been removed
            if not tries_left:
                raise
    if sys.platform != "linux":
        return
    _drop_capabilities()
    # On Linux, nono leaves every Unix socket within reach, and Docker's is as good as root.
    if _landlock_abi() >= ABI_WITH_RESOLVE_UNIX:
        _allow_sockets_only_in(writable)
    elif not any(Path(path).is_socket() for path in writable):
        _forbid_unix_sockets()


def _apply(hidden: list[str], readable: list[str], writable: list[str], network: bool) -> None:
    allowed = nono.CapabilitySet()
    unreadable = {Path(path) for path in hidden}
    visible = [path for top in ("/", *readable) for path in _all_but(unreadable, Path(top))]
    for mode, paths in (
        (nono.AccessMode.READ, visible),
        (nono.AccessMode.READ_WRITE, [*DEVICES, *writable]),
    ):
        for path in paths:
            with suppress(OSError, ValueError):  # what is not there is not allowed
                (allowed.allow_path if os.path.isdir(path) else allowed.allow_file)(path, mode)
    if not network:
        allowed.block_network()
    if sys.platform == "linux":
        nono.apply_seccomp(allowed)  # Landlock alone would let UDP through
    else:
        for rule in SEATBELT_RULES:
            allowed.platform_rule(rule)
        nono.apply(allowed)


def _all_but(hidden: set[Path], top: Path) -> Iterator[str]:
    """Rules can only allow. So allow all else in each folder that leads to a hidden path."""
    if not (hidden := {path for path in hidden if top in path.parents}):
        yield str(top)
    above = {folder for path in hidden for folder in path.parents if folder.is_relative_to(top)}
    left_out = set(map(str, hidden | above))
    for folder in above:
        if hidden.isdisjoint([folder, *folder.parents]):
            with suppress(PermissionError), os.scandir(folder) as entries:
                yield from (e.path for e in entries if not (e.path in left_out or e.is_symlink()))


def _drop_capabilities() -> None:
    """With CAP_SYS_ADMIN or CAP_PERFMON, root can read any process's variables despite Landlock."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, held = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, held)
    kept = (ctypes.c_uint32 * 6)(*(each & ORDINARY_CAPABILITIES for each in held[:3]))
    if libc.capset(header, kept):
        raise OSError(f"capset: {os.strerror(ctypes.get_errno())}")


def _allow_sockets_only_in(paths: list[str]) -> None:
    # Any set of rules forbids moving files between folders, unless it allows REFER.
    ruleset = _call(CREATE_RULESET, struct.pack("Q", RESOLVE_UNIX | REFER), 8, 0)
    for path in filter(os.path.exists, paths):
        access = RESOLVE_UNIX | (REFER if os.path.isdir(path) else 0)
        rule = struct.pack("=Qi", access, os.open(path, os.O_PATH))
        _call(ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
    _call(RESTRICT_SELF, ruleset, 0)


def _forbid_unix_sockets() -> None:
    """Connected pairs of streams stay, as they can reach nothing else."""
    import pyseccomp as seccomp

    def has(position: int, mask: int, value: int) -> Any:
        return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)

    calls, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EACCES)
    calls.add_rule(refuse, "socket", has(0, 0xFFFFFFFF, socket.AF_UNIX))
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        calls.add_rule(refuse, "socketpair", has(1, 0xF, kind))
    calls.add_rule(refuse, "io_uring_setup")  # it can make sockets too
    calls.load()


def _landlock_abi() -> int:
    return _call(CREATE_RULESET, 0, 0, GET_VERSION)


def _call(*arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def main() -> None:
    limits, *command = sys.argv[1:]
    try:
        confine(**json.loads(limits))
    except (OSError, RuntimeError) as error:
        sys.exit(f"The sandbox could not be set up: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
