"""What the convolutional spaces share: the blueprint, its torch module, and canonical graphs."""
