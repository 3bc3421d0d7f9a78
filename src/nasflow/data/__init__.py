"""Readers of data sets, and the one array format that they all lead to."""
