"""Turning what an attempt did into its ending, and landing its edits."""
