"""What the user asks for: the model of a spec, loading one, and the presets."""
