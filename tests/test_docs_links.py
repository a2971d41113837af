"""The links between the manual's pages, and the pages that messages name."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    for block in tokens(page):
        for token in block.children or []:
            link = urlsplit(unquote(token.attrs.get("href") or token.attrs.get("src") or ""))
            if not link.scheme and (link.path or link.fragment):
                yield (page.parent / link.path).resolve() if link.path else page, link.fragment


def anchors(page):
    """As GitHub makes them from headings."""
    blocks = tokens(page)
    titles = [blocks[n + 1].content for n, each in enumerate(blocks) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_relative_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_pages_that_messages_name_exist():
    messages = "".join(path.read_text("utf-8") for path in ROOT.glob("kanban/locales/*.json"))
    named = set(re.findall(r"docs/[\w/-]+\.md", messages))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
