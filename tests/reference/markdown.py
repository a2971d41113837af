import re

# What help texts write without backticks: a command to type, a flag, a dotted file or a constant.
LITERAL = re.compile(
    r"(?<=: )kanban [a-z ]+$|(?<![\w-])--[a-z][a-z-]+|(?<!\S)\.\w[\w./]*\w|\b(?:RUN|FEEDBACK)\b"
)


def code(*words):
    return ", ".join(f"`{word}`" for word in words)


def prose(help_text):
    """A help text on one line, with what is typed set as code."""
    parts = re.split("(`.*?`)", " ".join(help_text.split()))
    return "".join(
        each if each.startswith("`") else LITERAL.sub(r"`\g<0>`", each) for each in parts
    )


def table(headings, rows):
    """Leaves out the columns that are empty."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    lines = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])
