"""The spec of a search: its model, its loading, and the presets."""
