"""Adapters that are copied to the user's own folder. Each needs only the standard library."""
