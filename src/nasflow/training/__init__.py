"""Training one network: the loop, the optimiser and checkpoints. Nothing here depends on a strategy."""
