#!/bin/sh
# Stands in for `codex exec` under kanban and under a peer. Where its answer goes tells its role.
# A worker's id ends in the seconds that it takes.
while [ $# -gt 0 ]; do
  case $1 in -o) answer=$2 ;; -C) cd "$2" ;; app-server | features | --version) exit ;; esac
  shift
done
home=${answer%/*}
id=${home##*/}
case $id in
  planner) ${BENCH_PLANNER:+sleep $BENCH_PLANNER}; cat "$BENCH/plan.json" > "$answer" ;;
  judge) ${BENCH_JUDGE:+sleep $BENCH_JUDGE}; echo '{"verdict": "passed"}' > "$answer" ;;
  *)
    if [ -e "$BENCH/limit-$LANE" ]; then
      echo '{"type":"turn.failed","error":{"message":"rate limit exceeded: try again in 3600s"}}'
      exit 1
    fi
    date "+start $id$LANE %s.%N" >> "$BENCH/times"
    if [ -n "$BENCH_PATCH" ]; then git apply "$BENCH_PATCH" || exit; else echo "$id" > "$id.txt"; fi
    for n in ${BENCH_FILES:+$(seq "$BENCH_FILES")}; do seq "${BENCH_LINES:-30}" > "$id.$n.txt"; done
    [ -z "$BENCH_TESTS" ] || { mkdir -p tests; echo "test -f $id.txt" > "tests/$id.sh"; }
    echo "Done." > "$answer"
    [ -z "$BENCH_LOG" ] || cat "$BENCH_LOG"
    case $id in *-0) ;; *-*) sleep "${id##*-}" ;; esac
    date "+end $id$LANE %s.%N" >> "$BENCH/times"
    ;;
esac
echo '{"type":"turn.completed","usage":{"input_tokens":1,"output_tokens":1}}'
