"""A local, file-based orchestrator for coding agents."""

__version__ = "0.2.0"
