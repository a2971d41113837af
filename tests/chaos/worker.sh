# A worker for tests/support/agent.sh. It reports what must never happen, and each edit that it
# has made. All that it writes names its run and task, so the audit knows the exact content.

take() { # a place in the pool $1 of size $2, on the descriptor $3
  place=0
  while [ $((place += 1)) -le "$2" ]; do
    eval "exec $3> \"\$SIGNALS/pool $1 $place\""
    flock -n "$3" && return || [ $? = 1 ] || exit
  done
  echo "$me is one too many in the pool $1" >> "$SIGNALS/faults"
}
exec 8> "$SIGNALS/pools"
flock 8
take global 4 7
take "$LANE" 3 6
take "$KANBAN_RUN_ID" 2 5
exec 8>&-

folder=work/$KANBAN_RUN_ID
log=$folder/$KANBAN_TASK_ID.log
mkdir -p "$folder" "$KANBAN_OUTPUT_DIR/notes"
echo "$attempt" >> "$log"
# Only this task's edits must outlast a power cut. If all synced, they would sync for kanban too.
[ "$KANBAN_TASK_ID" != last ] || sync "$log" "$folder" work .
echo "$attempt" >> "$SIGNALS/edits"
echo "$log" > "tests/$KANBAN_RUN_ID.$KANBAN_TASK_ID.t"
echo "$attempt" > "$KANBAN_OUTPUT_DIR/notes/output"
rm -f "old/${KANBAN_RUN_ID#"${KANBAN_RUN_ID%?}"}"

# Each of these adds a line to the same file. Any worker resolves a conflict by keeping both sides.
case $KANBAN_TASK_ID in clash-*) line=$me ;; *) line=first ;; esac
sed '/^[<=>|]\{7\}/d' shared > "$here/lines"
echo "$line" >> "$here/lines"
sort -u -o "$here/lines" "$here/lines"
cp "$here/lines" shared.new
mv shared.new shared

# Two rivals merge cleanly, and then fail the check.
case $KANBAN_RUN_ID in *_rival*)
  rm -f rivals/run_*
  echo "$KANBAN_RUN_ID" > "rivals/$KANBAN_RUN_ID"
esac
case $KANBAN_TASK_ID in build | flaky)
  git add -A
  git -c user.name=Agent -c user.email=agent@example.invalid commit -qm "Not synced"
esac
reply "$attempt"
sleep 0.$(( $$ % 3 ))
[ "$KANBAN_TASK_ID $KANBAN_ATTEMPT" != "flaky 1" ] || { trap - EXIT; exit 1; }
