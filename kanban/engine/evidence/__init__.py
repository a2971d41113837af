"""What a run has to show for itself, as both the judge and the user are given it."""
