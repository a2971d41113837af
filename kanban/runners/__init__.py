"""Running one attempt in a process that outlives whatever launched it."""
