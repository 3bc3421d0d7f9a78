"""Presenting searches and models to people."""
