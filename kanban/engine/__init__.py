"""The loop that moves a run forward."""
