"""Telling people who are away: by a command, through Apprise, or on a Matrix card."""
