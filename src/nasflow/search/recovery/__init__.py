"""Recovering from lost attempts, diverged trainings, damaged weights and a broken machine."""
