"""The record of a search in the store, and the claim of the run that writes it."""
