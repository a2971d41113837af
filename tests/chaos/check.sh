# The project's tests. Each of tests/*.t names a file that must exist, and one more test allows
# only one rival. A check that passes reports the tree that it ran on.
tree=$(git rev-parse 'HEAD^{tree}') || kill -9 $$
code=0

report() { # the file $1 has a test, which is the command that follows
  printf '<testcase classname="a" file="%s" name="%s">' "$1" "$1"
  shift
  "$@" || { code=1; echo '<failure message="It failed."/>'; }
  echo '</testcase>'
}
{
  echo '<testsuite>'
  for file in tests/*.t; do
    read -r wanted < "$file"
    report "$file" test -s "$wanted"
  done
  set -- rivals/run_*
  report check.sh test $# = 1
  echo '</testsuite>'
} > "$KANBAN_JUNIT_XML" || kill -9 $$

echo checked
case $code$KANBAN_TASK_ID in 0check* | 0verify*) echo "$tree" >> "$SIGNALS/proved" ;; esac
exit $code
