#!/bin/sh
# A scripted stand-in for `codex exec`. It runs the first of these that exists in $SCRIPTS:
#   <task id>.<attempt>   <role>.<attempt>   <task id>   <role>
# A script may use the functions below. If it ends without exiting, the turn completes.

case $1 in --version) echo "scripted"; exit ;; login | features) exit ;; esac
if [ "$1" = sandbox ]; then until [ "$1" = -- ]; do shift; done; shift; exec "$@"; fi
arguments="$*"
while [ $# -gt 0 ]; do [ "$1" = -o ] && answer=$2; shift; done
here=${answer%/*}

reply() { printf '%s' "$1" > "$answer"; }
event() { printf '%s\n' "$1"; }
refuse() { event "{\"type\":\"turn.failed\",\"error\":{\"message\":\"$1\"}}"; exit 1; }
complete() {
  event '{"type":"turn.completed","usage":{"input_tokens":100,"cached_input_tokens":40,"output_tokens":20}}'
}
signal() { echo "${2:-$$}" > "$SIGNALS/.$1"; mv "$SIGNALS/.$1" "$SIGNALS/$1"; }
await() { until [ -e "$SIGNALS/$1" ]; do [ -d "$SIGNALS" ] || exit 9; sleep 0.02; done; }

echo "$KANBAN_TASK_ID" >> "$SIGNALS/starts"
[ -e "$SCRIPTS/$KANBAN_TASK_ID.$KANBAN_ATTEMPT.threadless" ] ||
  event "{\"type\":\"thread.started\",\"thread_id\":\"thread-$KANBAN_TASK_ID-$KANBAN_ATTEMPT\"}"
for name in "$KANBAN_TASK_ID.$KANBAN_ATTEMPT" "$KANBAN_ROLE.$KANBAN_ATTEMPT" "$KANBAN_TASK_ID" "$KANBAN_ROLE"; do
  if [ -f "$SCRIPTS/$name" ]; then . "$SCRIPTS/$name"; break; fi
done
complete
