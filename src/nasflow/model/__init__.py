"""An exported model: writing it, predicting with it and scoring it."""
