"""Starting a search: resolving its spec, preparing its data and its space, and resuming a stored one."""
