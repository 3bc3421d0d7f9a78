"""Zoph and Le's reinforcement-learning search."""
