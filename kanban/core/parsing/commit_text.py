"""An agent's words as a commit message. They cannot speak for a person, or act on a forge."""

import re
import textwrap
import unicodedata

MOST_CHARACTERS = 4000
LONGEST_SUBJECT = 100
WIDTH = 72

_CREDIT = re.compile(r"(?i)\s*[\w-]+-by\s*:")
_TRAILER = re.compile(r"(?i)\s*(?!BREAKING-CHANGE)(\w+(-\w+)+|cc)\s*:")
_SKIP_CI = re.compile(r"(?i)\[((?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]")
# GitHub's keywords and GitLab's, up to the issue that they would close.
_CLOSES = re.compile(
    r"(?i)\b(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|implement(?:s|ed|ing)?)\b[:\s]*"
    r"(?=(?:issues?\s+)?(?:[\w./-]*#\d|GH-\d|https?://))"
)


def cleaned(text: str) -> str:
    """Empty if nothing is left."""
    lines = [_visible(line).rstrip() for line in text[:MOST_CHARACTERS].strip().splitlines()]
    subject, *rest = lines or [""]
    if not subject.strip() or _CREDIT.match(subject):
        return ""
    if len(subject) > LONGEST_SUBJECT:  # it is a paragraph, and goes on in the body
        subject, *more = textwrap.wrap(subject, WIDTH, break_long_words=False)
        rest = [*more, *rest]
    body = "\n".join(line for line in rest if not _TRAILER.match(line))
    message = re.sub(r"\n{3,}", "\n\n", f"{subject}\n\n{body}").strip()
    return _CLOSES.sub(_mention, _SKIP_CI.sub(r"(\1)", message))


def _visible(line: str) -> str:
    return "".join(c for c in line if c == "\t" or unicodedata.category(c) not in ("Cc", "Cf"))


def _mention(keyword: re.Match[str]) -> str:
    if keyword.start() == 0 and ":" in keyword[0]:  # the type of a conventional commit
        return f"{keyword[0]}see "
    return "See " if keyword[0][0].isupper() else "see "
