"""Turning trials into results: the default evaluator, and the pool of processes that runs evaluators."""
