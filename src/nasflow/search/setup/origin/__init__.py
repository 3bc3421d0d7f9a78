"""Starting from an earlier model, for `train --from`."""
