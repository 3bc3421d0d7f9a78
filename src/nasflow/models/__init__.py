"""Torch modules built from genotypes."""
