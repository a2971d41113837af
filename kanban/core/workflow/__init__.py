"""Which stage comes next, and with which tasks."""
