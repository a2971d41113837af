"""The user's code, and the copies of it that agents work on."""
