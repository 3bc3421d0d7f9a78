"""The connection to an S3 server, configured only by the AWS_* and NASFLOW_S3_* settings."""

import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import urllib3
from minio import Minio
from minio.credentials import Credentials, IamAwsProvider, Provider, StaticProvider, WebIdentityProvider
from minio.error import S3Error

from nasflow.common.network import Http, tls_context
from nasflow.errors import InputError, StoreError
from nasflow.store.base import PARALLEL_REQUESTS
from nasflow.store.s3_settings import ENDPOINTS, REGIONS, endpoint_variable, first_set

CA_TEXT_VARIABLE = "NASFLOW_S3_CA"
IDENTITY = "NASFLOW_S3_IDENTITY"
DEFAULT_REGION = "us-east-1"


class WorkloadIdentity(Provider):
    """A provider that exchanges the pod's projected token for credentials. It never uses the node's credentials."""

    def __init__(self, settings: Mapping[str, str], http: urllib3.PoolManager) -> None:
        self.provider: Provider
        if token_file := settings.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
            region = first_set(settings, REGIONS)
            self.provider = WebIdentityProvider(
                jwt_provider_func=lambda: {"access_token": Path(token_file).read_text().strip()},
                sts_endpoint=settings.get("AWS_ENDPOINT_URL_STS")
                or f"https://sts.{region or DEFAULT_REGION}.amazonaws.com",
                role_arn=settings.get("AWS_ROLE_ARN"),
                role_session_name="nasflow",
                http_client=http,
            )
        elif settings.get("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
            self.provider = IamAwsProvider(http_client=http)
        else:
            raise InputError(
                "the store uses workload identity, but there is no AWS_WEB_IDENTITY_TOKEN_FILE here; in a pod, "
                "annotate its service account, and elsewhere set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )

    def retrieve(self) -> Credentials:
        try:
            return self.provider.retrieve()
        except (ValueError, OSError, SyntaxError, urllib3.exceptions.HTTPError) as error:
            # The client's message is left out because it quotes the request, which holds the token.
            raise StoreError(
                f"workload identity gave no credentials ({type(error).__name__}); check the role and its trust policy"
            ) from None


class _Http(Http):
    """Connection pools with short timeouts and no retries.

    The MinIO client's default timeouts are 300 s, and its retries would multiply the store's retries.
    """

    def __init__(self, has_answered: Callable[[], bool], ssl_context: ssl.SSLContext | None) -> None:
        super().__init__(maxsize=2 * PARALLEL_REQUESTS, retries=False, ssl_context=ssl_context)
        self.has_answered = has_answered

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> urllib3.BaseHTTPResponse:  # type: ignore[override]
        timeout = urllib3.Timeout(connect=10, read=60) if self.has_answered() else urllib3.Timeout(connect=5, read=8)
        return super().urlopen(method, url, redirect, timeout=timeout, **options)


class _Client(Minio):
    """A client that checks the end of a multipart upload, and finds its region without GetBucketLocation."""

    def _execute(self, method: str, *arguments: Any, **options: Any) -> urllib3.BaseHTTPResponse:
        response = super()._execute(method, *arguments, **options)
        # S3 sends 200 OK before it joins an upload's parts, so a failure shows only in the body.
        if method == "POST" and ElementTree.fromstring(response.data).tag.rpartition("}")[2] == "Error":
            raise S3Error.fromxml(response)
        return response

    def _get_region(self, bucket_name: str | None = None) -> str:
        try:
            return super()._get_region(bucket_name)
        except S3Error as error:
            if error.code != "AccessDenied" or not bucket_name:
                raise
        try:
            answer = self._url_open("HEAD", DEFAULT_REGION, bucket_name)
        except S3Error as error:  # An error response has the region header too.
            answer = error.response
        self._region_map[bucket_name] = region = answer.headers.get("x-amz-bucket-region") or DEFAULT_REGION
        return region


def connect(
    settings: Mapping[str, str], adapt: Callable[[urllib3.PoolManager], None] | None, has_answered: Callable[[], bool]
) -> tuple[str, Minio]:
    """Return the endpoint's URL and a client for it.

    `adapt` may modify the connection pools. Timeouts are shorter until `has_answered` returns True.
    """
    endpoint = first_set(settings, ENDPOINTS) or "https://s3.amazonaws.com"
    needs_tls = endpoint.startswith("https") or settings.get(IDENTITY)
    http = _Http(has_answered, _ssl_context(settings) if needs_tls else None)
    if adapt:
        adapt(http)
    credentials = _credentials(settings, http)
    try:
        url = urlsplit(endpoint)
        if url.scheme not in ("http", "https") or not url.hostname or url.path.strip("/"):
            raise ValueError("not an endpoint")
        secure, region = url.scheme == "https", first_set(settings, REGIONS)
        return f"{url.scheme}://{url.netloc}", _Client(
            endpoint=url.netloc, credentials=credentials, secure=secure, region=region, http_client=http
        )
    except ValueError:
        # The message leaves the endpoint out, because its URL may hold a password.
        raise InputError(
            f"{endpoint_variable(settings)} must look like https://host or http://host:port, "
            "and AWS_REGION, if set, like us-east-1"
        ) from None


def _credentials(settings: Mapping[str, str], http: urllib3.PoolManager) -> Provider:
    access_key, secret_key = settings.get("AWS_ACCESS_KEY_ID"), settings.get("AWS_SECRET_ACCESS_KEY")
    if access_key and secret_key:
        keys = f"{access_key}{secret_key}{settings.get('AWS_SESSION_TOKEN', '')}"
        if not keys.isprintable():
            raise InputError("AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN must each be one line")
        return StaticProvider(access_key, secret_key, settings.get("AWS_SESSION_TOKEN") or None)
    if settings.get(IDENTITY) == "workload":
        return WorkloadIdentity(settings, http)
    raise InputError("S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL unless it is AWS")


def _ssl_context(settings: Mapping[str, str]) -> ssl.SSLContext:
    try:
        return tls_context(settings.get("AWS_CA_BUNDLE"), settings.get(CA_TEXT_VARIABLE))
    except (OSError, TypeError) as error:
        raise InputError(f"AWS_CA_BUNDLE must name a PEM file, and {CA_TEXT_VARIABLE} hold PEM text: {error}") from None
