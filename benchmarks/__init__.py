"""Benchmarks. The docs have their commands and figures."""
