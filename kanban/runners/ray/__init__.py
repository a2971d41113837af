"""Attempts on a Ray cluster. Only these modules import Ray.

On the submitting machine a relay stands in for the keepers. On a node, one actor for each attempt
starts the same keeper as a local run, in a mirror of the run's directory.
"""
