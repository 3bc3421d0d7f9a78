"""The model-based search."""
