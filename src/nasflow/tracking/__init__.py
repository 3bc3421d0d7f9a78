"""Sending a search's trials to MLflow and TensorBoard.

A separate process, the sender, reads the search from its store and sends what each tracker lacks. It writes nothing to
the search, and the search waits for it only once it has ended, so no tracker can change or fail a search.
"""
