"""Reading what people and agents wrote into checked records."""
