"""Choosing among networks: by score, by cost, and by whether a lead exceeds the noise."""
