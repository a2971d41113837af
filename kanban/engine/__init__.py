"""`advance`, the supervisor, and one function per user action."""
