"""One command that tests and times nasflow on a GPU. docs/performance.md explains its report."""
