"""Running the user's hooks in a sandbox, since they may build or test the run's code.

Once a hook has run, the checkout's `.git` is not trusted, so git is run there only in the sandbox.
All that comes out is a message. The real commit and push are made elsewhere, without them.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from kanban.core.errors import Refused
from kanban.workspace import committing, hooks
from kanban.workspace.committing import Call, Piece

Sandbox = Callable[[Path], Call]  # given a checkout, returns what runs a program there

# Before 2.40, `git hook run` cannot give a hook its input. Nor can such a git configure hooks.
_PRE_PUSH = """
export GIT_LFS_SKIP_PUSH=1  # it would need the user's credentials
if git config --get-regexp '^hook\\..*\\.event$' '^pre-push$' > /dev/null; then
    exec git hook run --ignore-missing --to-stdin=/dev/stdin pre-push -- "$@"
fi
hook=$(git rev-parse --git-path hooks/pre-push) || exit
if test -x "$hook"; then exec "$hook" "$@"; fi
"""


def before_commit(
    sandbox: Sandbox, root: Path, scratch: Path, parents: list[str], piece: Piece, branch: str
) -> Piece:
    """Returns `piece` with the message as the hooks have left it."""
    with committing.checkout(root, scratch, parents[0], branch) as checkout:
        if not checkout.install_hooks(hooks.OF_COMMIT, piece.tree):
            return piece
        checkout.stage(piece.tree, parents)
        git = partial(sandbox(checkout.path), "git")
        checkout.run_commit(git, piece, "--no-gpg-sign")
        text = git("cat-file", "commit", "HEAD").stdout.decode(errors="replace")
        return Piece(piece.tree, text.partition("\n\n")[2] or piece.message)


def before_push(
    sandbox: Sandbox,
    root: Path,
    scratch: Path,
    head: str,
    commit: str,
    branch: str,
    remote: tuple[str, str],
) -> None:
    """For a push that moves `branch` from `head` to `commit`. `remote` is a name and a URL."""
    with committing.checkout(root, scratch, head, branch) as checkout:
        if not checkout.install_hooks(["pre-push"], commit):
            return
        checkout.stage(commit, [head])
        checkout.git("update-ref", "HEAD", commit)
        line = f"{commit} {commit} refs/heads/{branch} {head}\n"
        ended = sandbox(checkout.path)("sh", "-c", _PRE_PUSH, "sh", *remote, data=line)
        if ended.returncode:
            raise Refused("hook_refused.push", said=committing.said_by(ended))
