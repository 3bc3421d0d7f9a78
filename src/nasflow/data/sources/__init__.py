"""Finding the data that `data.source` names, and detecting its format."""
