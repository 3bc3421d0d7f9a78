"""The space of cut-down pretrained networks."""
