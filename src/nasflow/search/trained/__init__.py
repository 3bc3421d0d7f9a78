"""Reading a trained model from a search or an export, and checking it against its record."""
