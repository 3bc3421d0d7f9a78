"""Reading and writing JSON records in a store. docs/reference/store.md gives the format."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from nasflow.common.settings import STORED
from nasflow.errors import DamagedError, UpgradeError
from nasflow.records.checksums import BLANK, CHECKSUM, is_damaged, with_checksum
from nasflow.records.migrations import upgraded
from nasflow.store.base import Store

# No release can read this as a manifest. The checksum keeps `run` from taking it for damage that it may overwrite.
TOMBSTONE = with_checksum(b'{"crc32":"00000000","deleted":true}')
Record = TypeVar("Record", bound=BaseModel)


def half_deleted(location: str) -> str:
    """Return the message about a search whose deletion was cut short."""
    return f"{location} is half deleted; run `nasflow delete` on it again"


def write_record(store: Store, key: str, record: BaseModel) -> None:
    # The two JSON objects are spliced into one, so that the checksum is the first key.
    store.put(key, with_checksum(to_json(BLANK)[:-1] + b"," + to_json(record)[1:]))


def read_record(store: Store, key: str, kind: type[Record]) -> Record | None:
    content = store.get(key)
    return None if content is None else parse_record(content, kind, f"{store.location}/{key}")


def read_intact_record(store: Store, key: str, kind: type[Record]) -> Record | None:
    """Read a record that the search can do without, and treat a damaged one as missing."""
    try:
        return read_record(store, key, kind)
    except DamagedError:
        return None


def parse_record(content: bytes, kind: type[Record], address: str) -> Record:
    """Parse a record of any format.

    A record that matches its checksum but fails validation came from a later version, and raises UpgradeError.
    """
    if is_damaged(content):
        raise DamagedError(f"{address} is damaged: it does not match its checksum")
    if CHECKSUM.match(content):
        try:
            return kind.model_validate_json(content, context=STORED)
        except ValidationError as error:
            raise UpgradeError(
                f"{address} uses something that this nasflow lacks ({_problem(error)}); "
                "upgrade nasflow, or install the package that provides it"
            ) from error
    try:
        return kind.model_validate(json.loads(content, object_hook=upgraded), context=STORED)
    except (ValueError, LookupError, TypeError) as error:
        reason = _problem(error) if isinstance(error, ValidationError) else error
        raise DamagedError(f"{address} is damaged: {reason}") from error


def _problem(error: ValidationError) -> str:
    first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ").partition(";")[0]
    return f"{'.'.join(map(str, first['loc']))}: {problem}".removeprefix(": ")
