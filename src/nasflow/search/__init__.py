"""The controller step, the journal that records a search, and the rankings and status that are read from it."""
