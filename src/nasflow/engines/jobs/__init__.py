"""Trials as Kubernetes Jobs, kept in flight by a long-running controller."""
