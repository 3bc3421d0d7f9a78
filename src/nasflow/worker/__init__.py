"""Turning trials into results: the evaluators, and the pool of processes that runs them."""
