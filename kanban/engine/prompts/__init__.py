"""What agents are told, and the shapes that they answer in."""
