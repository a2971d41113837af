"""What is kept on disk: run directories, their index, and configuration."""
