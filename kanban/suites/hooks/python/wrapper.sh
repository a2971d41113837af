#!/bin/sh
# Stands for `python`, `pytest` and the like, for a command such as "PYTHONPATH=src pytest".
_own=${0%/*}
case "$KANBAN_IN_TEST:$PYTHONPATH:" in
  [!:]* | *":${_own%/*}:"*) ;;
  *) export PYTHONPATH="${_own%/*}${PYTHONPATH:+:$PYTHONPATH}" ;;
esac

set -f
IFS=:
_others=
for _folder in $PATH; do
  [ "$_folder" = "$_own" ] || _others=$_others:$_folder
done
PATH=${_others#:}
exec "${0##*/}" "$@"
