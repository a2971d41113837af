# A worker for tests/support/agent.sh. It reports what must never happen, and each edit it has made.
# Its locks are held by all of its processes, so one that was orphaned still counts.
me="$KANBAN_RUN_ID $KANBAN_TASK_ID"
exec 9> "$SIGNALS/lock $me"
flock -n 9
[ $? != 1 ] || echo "$me runs twice at once" >> "$SIGNALS/faults"
echo "$me $KANBAN_ATTEMPT" >> "$SIGNALS/attempts"

take() { # a place in the pool $1 of size $2, on the descriptor $3
  place=0
  while [ $((place += 1)) -le "$2" ]; do
    eval "exec $3> \"\$SIGNALS/pool $1 $place\""
    flock -n "$3" && return
    [ $? = 1 ] || exit 1 # flock was killed
  done
  echo "$me is one too many in the pool $1" >> "$SIGNALS/faults"
}
exec 8> "$SIGNALS/pools"
flock 8 || exit 1
take global 4 7
take "$LANE" 3 6
take "$KANBAN_RUN_ID" 2 5
exec 8>&-

echo "$me $KANBAN_ATTEMPT" >> "$KANBAN_TASK_ID.log" || exit 1
echo "$me $KANBAN_ATTEMPT" >> "$SIGNALS/edits"
case $KANBAN_TASK_ID in
  clash-*)
    lines=$(sed '/^[<=>|]\{7\}/d' shared) || exit 1
    printf '%s\n' "$lines" "$me" > "$here/both" && mv "$here/both" shared || exit 1
    ;;
  last | build) mkdir -p tests && echo 'ls *.log' > tests/new.sh || exit 1 ;;
  flaky) [ "$KANBAN_ATTEMPT" != 1 ] || exit 1 ;;
esac
sleep 0.$(( $$ % 4 ))
