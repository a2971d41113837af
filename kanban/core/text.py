"""Small rules for text, shared by every layer."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import reduce

from kanban.core.errors import BadInput
from kanban.core.messages import Message, first_few, quoted, say


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def headline(text: str, limit: int = 80) -> str:
    """The first line that has words on it, without the Markdown that makes it a title."""
    line = re.search(r"[^\n]*\w[^\n]*", text[:10_000])
    words = " ".join((line[0] if line else text[:limit]).strip().lstrip("#").split())
    return clip(re.sub(r"^\*\*([^*]*[^*\s])\*\*", r"\1", words), limit)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listing(names: Collection[str], most: int = 8) -> str:
    shown = ", ".join(list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (0 if hours else rest, "s")]
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount)


def parse_duration(text: str) -> float:
    """Seconds in `90`, `45s`, `20m`, `1h30m` or `7d`."""
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
    number = r"(\d+(?:\.\d+)?)"
    plain = "".join(text.lower().split())
    if not re.fullmatch(rf"{number}|(?:{number}[smhd])+", plain):
        raise BadInput("bad_duration", text=text)
    return sum(float(n) * units[unit] for n, unit in re.findall(rf"{number}([smhd]?)", plain))


def suggestion(word: str, known: Iterable[str]) -> Message:
    """The end of a sentence about an unknown `word`."""
    import difflib

    names = [clip(name, 80) for name in known]
    by_lower_case = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return say("hint.did_you_mean", name=by_lower_case[close[0]])
    return say("hint.known", names=first_few(names, 25))


def joined(words: Iterable[str], code: str) -> Message:
    """Quoted words, with the conjunction of the message `code` between each two."""
    first, *rest = (quoted(repr(word)) for word in list(words)[:25])
    return reduce(lambda before, word: say(code, first=before, second=word), rest, first)


def shortened(message: Message, limit: int = 500) -> Message:
    """For a message that quotes a document, in which a name can be of any length."""
    params = message.params.items()
    return say(message.code, **{k: clip(v, limit) if isinstance(v, str) else v for k, v in params})


def fold_key(key: str) -> str:
    """`maxParallel`, `max_parallel` and `Max-Parallel` are one key."""
    return re.sub(r"[\s_-]", "", key).lower()


def checked_text(text: str, what: Message | str, limit: int, required: bool = False) -> str:
    """Text from a person, with one kind of line end, or the reason that it cannot be used."""
    if len(text) > limit:
        raise BadInput("too_long.text", what=what, limit=limit)
    if re.search("[\0\ud800-\udfff]", text):
        raise BadInput("not_text", what=what)
    if required and not text.strip():
        raise BadInput("empty_text", what=what)
    return re.sub(r"\r\n?", "\n", text).strip()


def unique_name(name: str, taken: set[str]) -> str:
    """`name`, or the first of `name-2`, `name-3`... that is free, even where case is ignored."""
    claimed, number = name, 1
    while claimed.casefold() in taken:
        number += 1
        claimed = f"{name}-{number}"
    taken.add(claimed.casefold())
    return claimed


def storable(text: str) -> str:
    """Text from an agent or a file name, without what JSON, git or a command line refuses."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def run_name(at: datetime, label: str, number: int) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:32].strip("-") or "task"
    # With a letter in it, the end of an id cannot also match the time in another.
    rest, letter = divmod(number, 6)
    return f"run_{at:%Y%m%dT%H%M%SZ}_{slug}_{rest % 16**5:05x}{'abcdef'[letter]}"


def id_ending(run_id: str) -> str:
    """Its last six characters, unless someone has given the run a name of another form."""
    return run_id[-6:] if re.search(r"_[0-9a-f]{6}$", run_id) else run_id


def on_commit(commit: str | None) -> str:
    return f" on {commit[:10]}" if commit else ""
