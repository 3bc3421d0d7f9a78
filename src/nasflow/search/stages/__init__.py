"""The stages that follow the children of the strategies."""
