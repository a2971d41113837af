"""The rules of a run. Pure: no files, no processes, no clock."""
