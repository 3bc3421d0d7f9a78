"""A store in an S3 bucket."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader, BytesIO, RawIOBase
from pathlib import Path
from typing import Any, BinaryIO

import urllib3
from minio.error import MinioException, S3Error

from nasflow.errors import InputError, StoreError
from nasflow.store.s3_client import connect

CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do in this bucket"
CURES = {
    "NoSuchBucket": "create the bucket, or check its name",
    "AccessDenied": CREDENTIALS,
    "InvalidAccessKeyId": CREDENTIALS,
    "SignatureDoesNotMatch": CREDENTIALS,
}


class S3Store:
    def __init__(
        self,
        location: str,
        settings: Mapping[str, str] = os.environ,
        adapt: Callable[[urllib3.PoolManager], None] | None = None,
    ) -> None:
        self.location = location.rstrip("/")
        self.bucket, *folders = location.removeprefix("s3://").split("/")
        self.prefix = "".join(f"{folder}/" for folder in folders if folder)
        self.endpoint, self.client = connect(settings, adapt)

    def get(self, key: str) -> bytes | None:
        with self._reading(key) as response:
            return None if response is None else response.read()

    def get_file(self, key: str, path: Path) -> bool:
        with self._reading(key) as response:
            if response is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    file.writelines(response.stream(2**20))
            return response is not None

    def put(self, key: str, data: bytes) -> None:
        self._write(key, BytesIO(data), len(data))

    def put_chunks(self, key: str, chunks: Iterable[bytes], size: int) -> None:
        self._write(key, BufferedReader(_Chained(chunks)), size)

    def keys(self, folder: str) -> list[str]:
        prefix = f"{self.prefix}{folder}/" if folder else self.prefix
        with self._explained("list", folder):
            objects = self.client.list_objects(bucket_name=self.bucket, prefix=prefix, recursive=True)
            return sorted(str(item.object_name).removeprefix(self.prefix) for item in objects if not item.is_dir)

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            self.client.remove_object(bucket_name=self.bucket, object_name=self.prefix + key)

    def _write(self, key: str, data: BinaryIO, size: int) -> None:
        with self._explained("write", key):
            self.client.put_object(bucket_name=self.bucket, object_name=self.prefix + key, data=data, length=size)

    @contextmanager
    def _reading(self, key: str) -> Iterator[urllib3.BaseHTTPResponse | None]:
        with self._explained("read", key):
            try:
                response = self.client.get_object(bucket_name=self.bucket, object_name=self.prefix + key)
            except S3Error as error:
                if error.code != "NoSuchKey":
                    raise
                yield None
                return
            try:
                yield response
            finally:
                response.close()
                response.release_conn()

    @contextmanager
    def _explained(self, action: str, key: str) -> Iterator[None]:
        failure = f"cannot {action} {self.location}/{key} at {self.endpoint}"
        try:
            yield
        except S3Error as error:
            if error.code in CURES:
                raise InputError(f"{failure}: {error.code}; {CURES[error.code]}") from error
            raise StoreError(f"{failure}: {error.code}: {error.message}") from error
        except (MinioException, urllib3.exceptions.HTTPError, SyntaxError) as error:  # SyntaxError: it is not XML
            reason = str(getattr(error, "reason", None) or error).splitlines()[0][:200]
            raise StoreError(f"{failure}: {reason}; check AWS_ENDPOINT_URL and that the server is up") from error
        except ValueError as error:  # the client's own check of a name
            raise InputError(f"{failure}: {error}") from error


class _Chained(RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.chunks, self.current = iter(chunks), BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self.current.readinto(buffer)) and (chunk := next(self.chunks, None)) is not None:
            self.current = BytesIO(chunk)
        return count
