"""Dealing photos into splits, so that copies and groups stay together."""
