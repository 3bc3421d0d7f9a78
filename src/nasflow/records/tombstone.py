"""What stands in a search's manifest while the search is being deleted."""

from nasflow.records.checksums import with_checksum

# No release can read this as a manifest. The checksum keeps `run` from taking it for damage that it may overwrite.
TOMBSTONE = with_checksum(b'{"crc32":"00000000","deleted":true}')


def half_deleted(location: str) -> str:
    """Return the message about a search whose deletion was cut short."""
    return f"{location} is half deleted; run `nasflow delete` on it again"
