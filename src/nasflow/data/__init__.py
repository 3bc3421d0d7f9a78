"""Readers of data sets, and the common array formats that they produce."""
