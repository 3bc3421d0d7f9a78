"""Terminal text, live progress and CSV."""
