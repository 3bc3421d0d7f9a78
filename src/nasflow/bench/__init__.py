"""Comparing strategies on a table of results, with the real controller and no training."""
