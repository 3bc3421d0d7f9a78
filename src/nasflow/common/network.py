"""Proxy and TLS handling, shared by the Kubernetes, S3 and KFP clients."""

import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import certifi
import socks
import urllib3
from urllib3.contrib.socks import SOCKSProxyManager

from nasflow.errors import InputError

PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}  # These are the default ports.
LOCAL_NAME = re.compile(r"localhost|.+\.svc(\.cluster\.local)?")


class Proxy(NamedTuple):
    """A proxy's address and credentials."""

    scheme: str
    host: str
    port: int
    user: str | None
    password: str | None

    @classmethod
    def parse(cls, text: str, source: str) -> "Proxy":
        """Parse a proxy's URL. `source` names the setting in the error message."""
        with suppress(ValueError):
            url = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
            if url.scheme in PROXY_PORTS and url.hostname:
                user, password = (unquote(part) if part else None for part in (url.username, url.password))
                return cls(url.scheme, url.hostname, url.port or PROXY_PORTS[url.scheme], user, password)
        # The message leaves the URL out, because the URL may hold a password.
        raise InputError(f"{source} must look like http://host:port, https://host:port or socks5://host:port")

    def pools(self, **options: Any) -> urllib3.PoolManager:
        """Return connection pools that send their requests through the proxy."""
        address = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        if self.scheme.startswith("socks"):  # socks5h makes the proxy resolve host names, as kubectl does.
            return SOCKSProxyManager(f"socks5h://{address}", self.user, self.password, **options)
        headers = urllib3.make_headers(proxy_basic_auth=self.user and f"{self.user}:{self.password or ''}")
        return urllib3.ProxyManager(f"{self.scheme}://{address}", proxy_headers=headers, **options)

    def tunnel(self, address: tuple[str, int], timeout: float) -> socket.socket:
        """Open a TCP connection to `address` through the proxy."""
        if self.scheme == "https":
            raise InputError("a port-forward cannot pass an https:// proxy; use its http:// or socks5:// address")
        kind = socks.HTTP if self.scheme == "http" else socks.SOCKS5
        tunnel: socket.socket = socks.create_connection(
            address, timeout, None, kind, self.host, self.port, True, self.user, self.password
        )
        return tunnel


def environment_proxy(url: str) -> Proxy | None:
    """Return the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for a URL."""
    from requests.utils import get_environ_proxies

    parts = urlsplit(url)
    if _is_local(parts.hostname or "") or not (text := get_environ_proxies(url).get(parts.scheme)):
        return None
    return Proxy.parse(text, f"{parts.scheme.upper()}_PROXY")


def _is_local(host: str) -> bool:
    """Check whether a host is loopback, link-local or a Kubernetes Service. A remote proxy cannot reach such hosts."""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_link_local
    except ValueError:
        return bool(LOCAL_NAME.fullmatch(host))


class Http(urllib3.PoolManager):
    """Connection pools that send each request directly or through its host's proxy."""

    def __init__(self, choose_proxy: Callable[[str], Proxy | None] = environment_proxy, **options: Any) -> None:
        super().__init__(**options)
        self._proxied = cache(lambda origin: (proxy := choose_proxy(origin)) and proxy.pools(**options))

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> urllib3.BaseHTTPResponse:  # type: ignore[override]
        parts = urlsplit(url)
        pools: urllib3.PoolManager = self._proxied(f"{parts.scheme}://{parts.netloc}") or super()  # type: ignore[assignment]
        return pools.urlopen(method, url, redirect, **options)


def tls_context(authority_file: str | None, authority_text: str | None = None) -> ssl.SSLContext:
    """Return a TLS context that verifies certificates and host names, by default against the public CAs.

    `ssl.create_default_context` is not used because, from Python 3.13, it demands key identifiers that the CA
    certificates of older clusters lack.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The given CA may be an intermediate one.
    context.load_verify_locations(authority_file or certifi.where(), None, authority_text or None)
    return context
