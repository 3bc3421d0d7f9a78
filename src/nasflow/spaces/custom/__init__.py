"""The custom space: the user's own network or training command."""
