"""Zoph and Le's space of recurrent cells, and the language model around a cell."""
