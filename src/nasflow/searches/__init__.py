"""Running, submitting, watching, cancelling, listing, comparing and deleting searches."""
