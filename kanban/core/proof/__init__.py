"""Proving work by named tests: comparing their results, and ruling on what was not kept."""
