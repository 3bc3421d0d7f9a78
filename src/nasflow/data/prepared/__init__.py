"""The prepared splits, as the store and a node's cache hold them."""
