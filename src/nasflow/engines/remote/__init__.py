"""A search on a cluster, from outside: submitting it, looking at it and cancelling it."""
