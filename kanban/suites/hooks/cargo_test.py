"""Stands in for `cargo`, and reads what `cargo test` prints: stable Rust has no other report.

Its arguments are the report to write, the top of the repository, and then those of `cargo`.
"""

import json
import os
import re
import select
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

QUIET = ("-q", "--quiet")
TAKES_A_VALUE = ("--color", "--config", "-C", "-Z")
LEFT_ALONE = ("--no-run", "--list", "--help", "-h", "--message-format", "--format")
COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")
STATUS = re.compile(r" *(Compiling|Finished|Running|Doc-tests|Blocking|Locking|Download\w+) ")
# The program before it may have left its last line unfinished.
START = re.compile(r"   (?:Running .*/([\w-]+-[0-9a-f]{16})|Doc-tests (\w+)$)")
NOT_COMPILED = re.compile(r'error: could not compile `(\S+)`(?: \(test "(\S+)"\))?')
TARGET_FAILED = re.compile(r"error: (doc)?test failed")
RUN = re.compile(r"^running \d+ tests?$", re.MULTILINE)
END = "\ntest result: "
# With --nocapture, what tests print can come before this on the line, or before the result.
TEST = re.compile(
    r"test (\S+|\S+ - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (ok$|FAILED|ignored)?(?:, (.*))?",
    re.MULTILINE,
)
DOC_TEST = re.compile(r"(.*?) ?\(line (\d+)\)")


class Row(NamedTuple):
    name: str
    status: str
    file: str
    message: str
    hides_rest: bool = False


class Target(NamedTuple):
    name: str
    file: str = ""  # only for integration tests: the others are inside the code that they test


def rows_of(target: Target, output: str) -> Iterator[Row]:
    """The results in all that one test program printed."""
    _, *runs = RUN.split(output, maxsplit=0 if target.name.endswith("::doc") else 1)
    if not runs:  # the program has its own harness, so it counts as one test
        has_failed = TARGET_FAILED.search(output)
        status, message = ("failed", output[-2000:]) if has_failed else ("passed", "")
        yield Row(target.name, status, target.file, message)
    # Since edition 2024, examples can have two runs.
    results = {test: result for run in runs for test, result in results_of(run)}
    for test, name in stable_names(list(results)):
        status, message = results[test]
        yield Row(f"{target.name} {name}", status, target.file, message.strip())
    if not all(END in run for run in runs):
        yield Row(target.name, "broken", target.file, output[-2000:], hides_rest=True)


def results_of(run: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each test, with its status and message."""
    progress, *details = re.split(r"^(?:failures|successes):$", run, flags=re.MULTILINE)
    listed = details[-1].partition("\n\n")[0] if "\nfailures:\n" in run else ""
    failures = {line.strip() for line in listed.splitlines()}
    parts = re.split(r"^---- (.+) stdout ----$", "".join(details[:-1]), flags=re.MULTILINE)
    messages = dict(zip(parts[1::2], parts[2::2], strict=True))
    has_ended = END in run
    for test, result, reason in TEST.findall(progress):
        if test in failures or result == "FAILED" or not (result or has_ended):
            yield test, ("failed", messages.get(test) or panic_of(test, progress))
        else:
            yield test, ("skipped", reason) if result == "ignored" else ("passed", "")


def stable_names(tests: list[str]) -> Iterator[tuple[str, str]]:
    """An item's examples are numbered in order, in place of their lines."""
    examples = []
    for test in tests:
        if match := DOC_TEST.fullmatch(test):
            examples.append((match[1].removesuffix(" -"), int(match[2]), test))
        else:
            yield test, test
    counts: Counter[str] = Counter()
    for item, _, test in sorted(examples):
        counts[item] += 1
        yield test, f"{item} [{counts[item]}]"


def panic_of(test: str, output: str) -> str:
    """With --nocapture, it is printed as it happens."""
    match = re.search(rf"thread '{re.escape(test)}'.*(\n(?!test |note: ).+)*", output)
    return match[0] if match else output[-2000:]


def targets_of(artifact: dict[str, Any], top: Path) -> Iterator[tuple[str, Target]]:
    """By what Cargo calls them as it runs them. Their names are those that nextest uses."""
    # `URL#name@1.0`, or `URL/name#1.0`, or before Rust 1.77 `name 1.0 (URL)`.
    url, _, fragment = artifact["package_id"].split()[0].partition("#")
    package = fragment.partition("@")[0] if "@" in fragment else url.rpartition("/")[2]
    name, kind = artifact["target"]["name"], artifact["target"]["kind"][0]
    if artifact["target"].get("doctest"):
        yield name.replace("-", "_"), Target(f"{package}::doc")
    if not artifact["executable"]:
        return
    source = Path(artifact["target"]["src_path"]).resolve()
    if kind == "test":
        file = str(source.relative_to(top)) if source.is_relative_to(top) else ""
        target = Target(f"{package}::{name}", file)
    elif kind in ("bin", "example", "bench"):
        target = Target(f"{package}::{kind}/{name}")
    else:
        target = Target(package)
    yield Path(artifact["executable"]).name, target


def lines_of(process: "subprocess.Popen[bytes]") -> Iterator[str]:
    """Until Cargo exits, even if a server that a test started still holds the pipe."""
    assert process.stdout
    pending = b""
    while True:
        has_exited = process.poll() is not None
        if select.select([process.stdout], [], [], 0 if has_exited else 0.2)[0]:
            if not (chunk := os.read(process.stdout.fileno(), 65536)):
                break
            *lines, pending = (pending + chunk).split(b"\n")
            yield from (line.decode(errors="replace") + "\n" for line in lines)
        elif has_exited:
            break
    yield pending.decode(errors="replace")


def terse(line: str) -> str:
    """A line as it is printed with -q, which hides the names of tests."""
    plain = COLOUR.sub("", line).rstrip()
    if match := TEST.fullmatch(plain):
        return {"ok": ".", "ignored": "i"}.get(match[2], line)
    return "" if STATUS.match(plain) else line


def follow(lines: Iterator[str], is_quiet: bool, top: Path) -> Iterator[Row]:
    """Passes Cargo's output on, and yields the results of each test program as it ends."""
    targets: dict[str, Target] = {}
    target: Target | None = None
    output: list[str] = []  # since that target started
    for line in lines:
        if not target and line.startswith('{"reason":'):
            message = json.loads(line)
            if message["reason"] == "compiler-artifact":
                targets.update(targets_of(message, top))
            continue
        plain = COLOUR.sub("", line)
        start = START.search(plain)
        if start and (following := targets.get(start[1] or start[2])):
            if target:
                yield from rows_of(target, "".join(output) + plain[: start.start()])
            target, output = following, []
            sys.stderr.write("" if is_quiet else line)
            continue
        output.append(plain)
        if not target and (match := NOT_COMPILED.match(plain)):
            errors = "".join(dropwhile(lambda line: not line.startswith("error"), output))
            name = "::".join(filter(None, match.groups()))
            yield Row(name, "broken", "", errors, hides_rest=True)
        stream = sys.stdout if target else sys.stderr
        stream.write(terse(line) if is_quiet else line)
        stream.flush()
    if target:
        yield from rows_of(target, "".join(output))


def position_of_test(arguments: list[str]) -> int | None:
    for index, word in enumerate(arguments):
        if not word.startswith(("-", "+")) and (
            not index or arguments[index - 1] not in TAKES_A_VALUE
        ):
            return index if word in ("test", "t") else None
    return None


def main(report: str, top: str, *given: str) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, unlike the real program
    arguments = [word for word in given if word not in (*QUIET, "--no-fail-fast")]
    position = position_of_test(arguments)
    if position is None or any(word.partition("=")[0] in LEFT_ALONE for word in given):
        os.execvp("cargo", ["cargo", *given])
    added = ["--no-fail-fast", "--message-format=json-render-diagnostics"]
    arguments[position + 1 : position + 1] = added
    # One pipe, because the program is named on stderr and its tests are on stdout.
    process = subprocess.Popen(
        ["cargo", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, close_fds=False
    )
    is_quiet = any(word in QUIET for word in given)
    has_failures = False
    with open(report, "a") as file:
        for row in follow(lines_of(process), is_quiet, Path(top).resolve()):
            print(json.dumps(row._asdict()), file=file, flush=True)
            has_failures |= row.status == "failed"
    code = process.wait()
    if has_failures and code == 101:  # with 0, the rest of the command runs
        Path(report).with_name("went-on").touch()
        return 0
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
