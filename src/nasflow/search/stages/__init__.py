"""The stages that run after the strategies' children: retraining, shortlist, grid, final, promotion and baseline."""
