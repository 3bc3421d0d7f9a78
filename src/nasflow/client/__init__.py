"""Submitting, watching and cancelling a search from outside the cluster."""
