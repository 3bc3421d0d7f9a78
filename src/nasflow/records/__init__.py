"""The records that nasflow stores and prints: trials, results, metrics, JSON outputs and their older formats."""
