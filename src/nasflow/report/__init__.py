"""Presenting a search: the HTML report, terminal text, live progress and CSV."""
