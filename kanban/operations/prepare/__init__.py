"""What `submit` works out before a run exists."""
