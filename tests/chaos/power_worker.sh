# A worker for tests/support/agent.sh. All that it writes names its attempt, so the audit knows the
# exact content. Only the task `last` syncs an edit, and so only it reports one that must be kept.
me="$KANBAN_RUN_ID $KANBAN_TASK_ID $KANBAN_ATTEMPT"
echo "$me" >> "$SIGNALS/attempts"

echo "$me" > "$KANBAN_TASK_ID.log"
if [ "$KANBAN_TASK_ID" = last ]; then
  sync last.log . && echo "$me" >> "$SIGNALS/edits"
  sleep 0.5
fi
for file in "src/$KANBAN_TASK_ID"/*; do
  lines=$(grep -v ^run_ "$file")
  printf '%s\n' "$lines" "$me" > "$file"
done
rm -f "old/$KANBAN_TASK_ID"
mkdir -p "new/$KANBAN_TASK_ID" "$KANBAN_OUTPUT_DIR/notes"
echo "$me" | tee "new/$KANBAN_TASK_ID/artifact" > "$KANBAN_OUTPUT_DIR/notes/output"
case $KANBAN_TASK_ID in clash-*)
  lines=$({ sed '/^[<=>|]\{7\}/d' shared; echo "$KANBAN_RUN_ID $KANBAN_TASK_ID"; } | sort -u)
  echo "$lines" > shared
esac
case $KANBAN_TASK_ID in build|flaky) git add -A; git commit -qm "Not synced" ;; esac
reply "$me"
sleep 0.$(( $$ % 4 ))
[ "$KANBAN_TASK_ID $KANBAN_ATTEMPT" != "flaky 1" ] || exit 1
