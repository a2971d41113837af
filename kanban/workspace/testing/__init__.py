"""Telling a project's tests from its code, and combining those of two commits."""
