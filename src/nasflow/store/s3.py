"""A store in an S3 bucket, configured by the usual AWS_* variables and by nothing else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from urllib.parse import urlsplit

import certifi
import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from nasflow.errors import InputError, StoreError

CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do in this bucket"
CURES = {
    "NoSuchBucket": "create the bucket, or check its name",
    "AccessDenied": CREDENTIALS,
    "InvalidAccessKeyId": CREDENTIALS,
    "SignatureDoesNotMatch": CREDENTIALS,
}


class S3Store:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.bucket, *folders = location.removeprefix("s3://").split("/")
        self.prefix = "".join(f"{folder}/" for folder in folders if folder)
        self.endpoint, self.client = _connect()

    def get(self, key: str) -> bytes | None:
        with self._explained("read", key):
            try:
                response = self.client.get_object(bucket_name=self.bucket, object_name=self.prefix + key)
            except S3Error as error:
                if error.code == "NoSuchKey":
                    return None
                raise
            try:
                return response.read()
            finally:
                response.release_conn()

    def put(self, key: str, data: bytes) -> None:
        with self._explained("write", key):
            self.client.put_object(
                bucket_name=self.bucket, object_name=self.prefix + key, data=BytesIO(data), length=len(data)
            )

    def keys(self, folder: str) -> list[str]:
        prefix = f"{self.prefix}{folder}/" if folder else self.prefix
        with self._explained("list", folder):
            objects = self.client.list_objects(bucket_name=self.bucket, prefix=prefix, recursive=True)
            return sorted(str(item.object_name).removeprefix(self.prefix) for item in objects if not item.is_dir)

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            self.client.remove_object(bucket_name=self.bucket, object_name=self.prefix + key)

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


def _connect() -> tuple[str, Minio]:
    endpoint = os.environ.get("AWS_ENDPOINT_URL", "").strip() or "https://s3.amazonaws.com"
    access_key = os.environ.get("AWS_ACCESS_KEY_ID", "").strip()
    secret_key = os.environ.get("AWS_SECRET_ACCESS_KEY", "").strip()
    if not access_key or not secret_key:
        raise InputError("S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL unless it is AWS")
    # The client's own timeouts are 300 s.
    http = urllib3.PoolManager(
        timeout=urllib3.Timeout(connect=5, read=60),
        retries=urllib3.Retry(total=4, backoff_factor=0.25, status_forcelist=[500, 502, 503, 504]),
        ca_certs=os.environ.get("AWS_CA_BUNDLE") or certifi.where(),
    )
    try:
        url = urlsplit(endpoint)
        if url.scheme not in ("http", "https") or not url.hostname or url.path.strip("/"):
            raise ValueError("not an endpoint")
        return endpoint, Minio(
            endpoint=url.netloc,
            access_key=access_key,
            secret_key=secret_key,
            session_token=os.environ.get("AWS_SESSION_TOKEN") or None,
            secure=url.scheme == "https",
            region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None,
            http_client=http,
        )
    except ValueError:
        # The value is not quoted: it may hold a password.
        raise InputError(
            "AWS_ENDPOINT_URL must look like https://host or http://host:port, and AWS_REGION, if set, like us-east-1"
        ) from None
