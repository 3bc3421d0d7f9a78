"""The space of pretrained networks that are made smaller by leaving out stages and blocks."""
