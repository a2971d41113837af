"""Which ready task starts, when, and on which lane."""
