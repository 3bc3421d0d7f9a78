"""Running the user's own training command as a trial. Nothing here imports torch."""
