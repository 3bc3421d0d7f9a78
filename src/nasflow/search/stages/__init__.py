"""The stages that run after the strategies' children: retraining, shortlist, grid, final training and baseline."""
