"""Read-only records of runs, shared by every interface."""
