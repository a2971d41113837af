"""Attempts on a Ray cluster. Only these modules import Ray.

On the submitting machine a relay stands in for the keepers. On a node, one actor for each attempt
starts the very keeper that a local run has, in a mirror of the run's directory.
"""
