"""Running the user's pre-push hook in a sandbox, apart from the push and its credentials."""

from kanban.core.errors import Refused
from kanban.workspace import committing
from kanban.workspace.committing import Committer
from kanban.workspace.remotes import Remote

# Before 2.40, `git hook run` cannot give a hook its input. Nor can such a git configure hooks.
_PRE_PUSH = """
export GIT_LFS_SKIP_PUSH=1  # it would need the user's credentials
if git config --get-regexp '^hook\\..*\\.event$' '^pre-push$' > /dev/null; then
    exec git hook run --ignore-missing --to-stdin=/dev/stdin pre-push -- "$@"
fi
hook=$(git rev-parse --git-path hooks/pre-push) || exit
if test -x "$hook"; then exec "$hook" "$@"; fi
"""


def push(committer: Committer, remote: Remote, parent: str, commit: str, is_new: bool) -> None:
    """Push the commits after `parent`, where the remote's branch is unless it `is_new`."""
    if not committer.sandbox:
        remote.push(commit, committer.branch)
        return
    with committer.checkout(parent) as checkout:
        if checkout.install_hooks(["pre-push"], parent, commit):
            checkout.stage(commit, [parent])
            checkout.git("update-ref", "HEAD", commit)
            theirs = "0" * len(commit) if is_new else parent
            line = f"{commit} {commit} refs/heads/{committer.branch} {theirs}\n"
            run = committer.sandbox(checkout.path)
            ended = run("sh", "-c", _PRE_PUSH, "sh", remote.name, remote.url, data=line)
            if ended.returncode:
                raise Refused("hook_refused.push", said=committing.said_by(ended))
    remote.push_without_hook(commit, committer.branch)
