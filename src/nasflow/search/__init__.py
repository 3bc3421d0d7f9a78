"""The controller step, the records that it keeps, and what they say."""
