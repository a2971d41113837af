"""An agent's Markdown: rendered in a terminal, and as it is in a pipe."""

from kanban.cli.output import printable, session


def show(text: str) -> None:
    text = printable(text).strip("\n")
    if not session.is_terminal:
        print(text)
        return
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    from kanban.cli.render import console

    # Rich's own parser drops `List<int>` as HTML, and decodes `&#x202e;` to a control character.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    document = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    document.parsed = parser.disable("entity").parse(text)
    console.print(document)
