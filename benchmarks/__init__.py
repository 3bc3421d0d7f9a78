"""Measurements. The docs have their commands and figures."""
