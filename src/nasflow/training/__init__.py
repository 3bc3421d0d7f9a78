"""One trial to one result. Nothing here knows a strategy."""
