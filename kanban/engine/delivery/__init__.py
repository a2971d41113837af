"""Getting a run's work to the user: its commits, its pull request, and where it stands."""
