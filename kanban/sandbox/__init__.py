"""Where agents and commands run: what they see of the project, and what they may touch."""
