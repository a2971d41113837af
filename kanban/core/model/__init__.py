"""A run's state, its settings and the events that change it."""
