"""Scripts for agents that edit `a.txt`, and a way to see that a checkout is untouched."""


def edit(line, text):
    return f"sed 's/^line {line}$/{text}/' a.txt > new && mv new a.txt"


# Prefixes for a script: wait until A and B have both started, or until A's work has landed.
TOGETHER = 'signal "$KANBAN_TASK_ID"; await A; await B; '
_JOURNAL = '"$HOME/.kanban/runs/$KANBAN_RUN_ID/journal.jsonl"'
LANDED = f"""until grep -q '"A","ending":{{"kind":"ok"' {_JOURNAL}; do sleep 0.02; done; """


def everything_in(folder):
    """Every file, and git's own index, HEAD, stash and config."""
    mine = [
        p for p in folder.rglob("*") if p.is_file() and ".git" not in p.relative_to(folder).parts
    ]
    gits = [
        folder / ".git" / name
        for name in ("index", "HEAD", "config", "refs/stash", "refs/heads/main")
    ]
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in mine + gits if p.exists()}
