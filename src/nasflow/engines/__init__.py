"""Where trials run. Every engine calls the same controller step and the same trainer."""
