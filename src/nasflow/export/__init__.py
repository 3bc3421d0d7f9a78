"""A trained model as files that need no nasflow, and predicting from them."""
