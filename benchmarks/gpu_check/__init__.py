"""One command that tests and times nasflow on a GPU. docs/guides/gpu.md explains its report."""
