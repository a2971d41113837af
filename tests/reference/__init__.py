"""The manual's pages that are generated from the declarations of commands and settings."""

from pathlib import Path

from tests.reference import commands, settings

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
REWRITE = "python -m tests.reference"


def pages():
    notice = f"<!-- Generated from the code. Do not edit it, but run: {REWRITE} -->"
    return {
        FOLDER / name: "\n\n".join([notice, *module.blocks()]) + "\n"
        for name, module in {"commands.md": commands, "settings.md": settings}.items()
    }
