"""Zoph and Le's convolutional space."""
