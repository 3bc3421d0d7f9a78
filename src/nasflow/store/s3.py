"""A store in an S3 bucket."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from io import BufferedReader, BytesIO, RawIOBase
from pathlib import Path
from typing import Any, TypeVar

import urllib3
from minio.error import MinioException, S3Error

from nasflow.errors import InputError, StoreError
from nasflow.store.backoff import Backoff, NoAnswerError
from nasflow.store.base import Chunks
from nasflow.store.s3_client import connect
from nasflow.store.s3_settings import KEYS, SHORTEST_SECRET, endpoint_variable, resolved

CREDENTIALS_ADVICE = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do in this bucket"
ADVICE = {
    "NoSuchBucket": "create the bucket, or check its name",
    "AccessDenied": CREDENTIALS_ADVICE,
    "InvalidAccessKeyId": CREDENTIALS_ADVICE,
    "SignatureDoesNotMatch": CREDENTIALS_ADVICE,
    "ExpiredToken": "renew AWS_SESSION_TOKEN",
    "InvalidToken": "check AWS_SESSION_TOKEN",
    "InvalidTokenId": "check AWS_SESSION_TOKEN",
    "AuthorizationHeaderMalformed": "check AWS_REGION and AWS_ACCESS_KEY_ID",
    "PermanentRedirect": "check AWS_REGION",
}

T = TypeVar("T")


class S3Store:
    """A store that keeps its objects under a prefix of an S3 bucket, and retries requests during an outage."""

    def __init__(
        self,
        location: str,
        settings: Mapping[str, str] = os.environ,
        adapt: Callable[[urllib3.PoolManager], None] | None = None,
        is_known: bool = False,
    ) -> None:
        """Connect to the bucket at `location`.

        `adapt` may modify the connection pools, as port-forwarding does. `is_known` says that another process has
        reached the store, so a request with no answer means an outage, not a wrong setting.
        """
        self.location = location.rstrip("/")
        self.bucket, *folders = location.removeprefix("s3://").split("/")
        self.prefix = "".join(f"{folder}/" for folder in folders if folder)
        # How long to wait is this process's choice, even if `settings` came from a release's Secret.
        self.backoff = Backoff(os.environ, is_known)
        settings = resolved(settings)
        self.endpoint_variable = endpoint_variable(settings)
        self.endpoint, self.client = connect(settings, adapt, lambda: self.backoff.has_answered)
        self.place = f"{self.endpoint}/{self.bucket}/{self.prefix}"  # Another server may have the same location.
        self.secrets = [secret for name in reversed(KEYS) if len(secret := settings.get(name, "")) >= SHORTEST_SECRET]

    def get(self, key: str) -> bytes | None:
        return self._read(key, lambda response: response.read())

    def get_file(self, key: str, path: Path) -> bool:
        def save(response: urllib3.BaseHTTPResponse) -> bool:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(response.stream(2**20))
            return True

        return bool(self._read(key, save))

    def put(self, key: str, data: bytes) -> None:
        self.put_chunks(key, lambda: [data], len(data))

    def put_chunks(self, key: str, chunks: Chunks, size: int) -> None:
        def write() -> None:
            self.client.put_object(
                data=BufferedReader(_ChunkReader(chunks())), length=size, **self._object_arguments(key)
            )

        self._request("write", key, write)

    def keys(self, folder: str) -> list[str]:
        def names() -> list[str]:
            prefix = f"{self.prefix}{folder}/" if folder else self.prefix
            objects = self.client.list_objects(bucket_name=self.bucket, prefix=prefix, recursive=True)
            return sorted(str(item.object_name).removeprefix(self.prefix) for item in objects if not item.is_dir)

        return self._request("list", folder, names)

    def delete(self, key: str) -> None:
        def remove() -> None:
            with _missing_key_ignored():  # For a missing key, Google Cloud Storage answers 404 and AWS 204.
                self.client.remove_object(**self._object_arguments(key))

        self._request("delete", key, remove)

    def folders(self) -> list[str]:
        def names() -> list[str]:
            objects = self.client.list_objects(bucket_name=self.bucket, prefix=self.prefix)
            found = (str(item.object_name).removeprefix(self.prefix).rstrip("/") for item in objects if item.is_dir)
            return [name for name in found if name]

        return self._request("list", "", names)

    def inside(self, name: str) -> "S3Store":
        store = copy(self)
        store.location = f"{self.location}/{name}"
        store.prefix, store.place = f"{self.prefix}{name}/", f"{self.place}{name}/"
        return store

    def _object_arguments(self, key: str) -> dict[str, Any]:
        return {"bucket_name": self.bucket, "object_name": self.prefix + key}

    def _read(self, key: str, consume: Callable[[urllib3.BaseHTTPResponse], T]) -> T | None:
        def read() -> T | None:
            with _missing_key_ignored():
                response = self.client.get_object(**self._object_arguments(key))
                try:
                    return consume(response)
                finally:
                    response.close()
                    response.release_conn()
            return None

        return self._request("read", key, read)

    def _request(self, action: str, key: str, request: Callable[[], T]) -> T:
        failure = f"cannot {action} {self.location}/{key} at {self.endpoint}"

        def explained() -> T:
            try:
                return request()
            except S3Error as error:
                if error.code in ADVICE:
                    raise InputError(f"{failure}: {error.code}; {ADVICE[error.code]}") from error
                raise StoreError(f"{failure}: {error.code}: {self._masked(error.message)}") from error
            # The XML parser raises SyntaxError if the reply is not XML.
            except (MinioException, urllib3.exceptions.HTTPError, SyntaxError) as error:
                advice = f"check {self.endpoint_variable} and that the server is up"
                raise NoAnswerError(f"{failure}: {self._masked(error)}; {advice}") from error
            except ValueError as error:  # The client rejected a name or a header.
                raise InputError(f"{failure}: {self._masked(error)}") from None

        return self.backoff.retried(action, explained)

    def _masked(self, words: object) -> str:
        """Shorten an error's text and mask the secrets in it, since a server or a library may quote the request."""
        text = str(words)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:200]


@contextmanager
def _missing_key_ignored() -> Iterator[None]:
    try:
        yield
    except S3Error as error:
        if error.code != "NoSuchKey":
            raise


class _ChunkReader(RawIOBase):
    """A readable stream over an iterable of byte chunks, since the MinIO client uploads only from a stream."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.chunks, self.current = iter(chunks), BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self.current.readinto(buffer)) and (chunk := next(self.chunks, None)) is not None:
            self.current = BytesIO(chunk)
        return count
