"""The decisions that a user writes in `space.decisions`, and the values that a trial gets for them."""
