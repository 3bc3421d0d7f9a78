"""A Kubernetes API client that works in plain JSON, which is far cheaper than the official client's typed models."""

import json
import logging
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from nasflow.cluster import CONTEXT_VARIABLE
from nasflow.common.network import Http, Proxy, environment_proxy, tls_context
from nasflow.errors import InputError, NasflowError, RefusedError

Object = dict[str, Any]  # This is a Kubernetes object as parsed JSON.

POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
TIMEOUT = (5, 60)  # These are the connect and read timeouts, in seconds.
WATCH_SECONDS = 300  # The API server is asked to end each watch after this long.

logging.getLogger("urllib3").setLevel(logging.ERROR)  # The Kubernetes client turns on a warning for each retry.


class ClusterError(NasflowError):
    """The API server cannot be reached just now."""


class Cluster:
    """A client for one namespace of the Kubernetes API."""

    def __init__(self, namespace: str | None = None) -> None:
        """Load the configuration from KUBECONFIG or, without it, from the pod's service account or ~/.kube/config."""
        self.configuration = client.Configuration()
        self.in_cluster = "KUBECONFIG" not in os.environ and "KUBERNETES_SERVICE_HOST" in os.environ
        load = _load_service_account if self.in_cluster else _load_kubeconfig
        default_namespace, self.proxy = load(self.configuration)
        self.namespace = namespace or default_namespace
        self.tls = _tls_context(self.configuration)
        # Writes are safe to retry too, because every object that nasflow creates has a fixed name.
        retries = urllib3.Retry(
            total=3,
            backoff_factor=0.3,
            status_forcelist=[429, 500, 502, 503, 504],
            allowed_methods=None,
            raise_on_status=False,
        )
        api = client.ApiClient(self.configuration)
        api.rest_client.pool_manager = Http(
            lambda _: self.proxy,
            maxsize=self.configuration.connection_pool_maxsize,
            retries=retries,
            ssl_context=self.tls,
            server_hostname=self.configuration.tls_server_name,
        )
        self.core, self.batch = client.CoreV1Api(api), client.BatchV1Api(api)

    def read(self, kind: str, name: str) -> Object | None:
        try:
            return self._call("read", kind, name=name)
        except RefusedError as error:
            if error.status == 404:
                return None
            raise

    def listing(self, kind: str, **filters: Any) -> Object:
        """Return the whole list response, with its metadata. `find` returns only the items."""
        return self._call("list", kind, **filters)

    def find(self, kind: str, **filters: Any) -> list[Object]:
        return list(self.listing(kind, **filters)["items"] or [])

    def find_everywhere(self, kind: str, **filters: Any) -> list[Object]:
        """Return the matching objects from all namespaces."""
        with self._explained(f"list {kind}s"):
            return list(_json(getattr(self.core, f"list_{kind}_for_all_namespaces"), **filters)["items"] or [])

    def log(self, pod: str, container: str, lines: int) -> str:
        options = {"container": container, "tail_lines": lines, "_preload_content": False, "_request_timeout": TIMEOUT}
        with self._explained(f"read the log of {pod}"):
            return str(self.core.read_namespaced_pod_log(pod, self.namespace, **options).data.decode(errors="replace"))

    def create_job(self, job: Object, **options: Any) -> None:
        with _ignoring(409, "already exists"):
            self._call("create", "job", body=job, field_validation="Strict", **options)

    def delete_job(self, name: str) -> None:
        with _ignoring(404):
            self._call("delete", "job", name=name, propagation_policy="Background")

    def watch_jobs(self, selector: str, version: str) -> Iterator[Object]:
        """Yield the Job events after the resource version `version`, until the server ends the watch."""
        with self._explained("watch jobs"):
            response = self.batch.list_namespaced_job(
                self.namespace,
                label_selector=selector,
                resource_version=version,
                watch=True,
                timeout_seconds=WATCH_SECONDS,
                _preload_content=False,
                _request_timeout=(TIMEOUT[0], WATCH_SECONDS + TIMEOUT[1]),
            )
            with response:
                yield from map(json.loads, response)

    def _call(self, verb: str, kind: str, **arguments: Any) -> Object:
        method = getattr(self.batch if kind == "job" else self.core, f"{verb}_namespaced_{kind}")
        with self._explained(f"{verb} {kind.replace('_', '')}s in namespace {self.namespace}"):
            return _json(method, namespace=self.namespace, **arguments)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        """Turn an error in the block into RefusedError if the request was rejected, and otherwise ClusterError."""
        try:
            yield
        except client.ApiException as error:
            reason = error.reason
            with suppress(ValueError, TypeError, KeyError):
                reason = json.loads(error.body)["message"]
            if 400 <= error.status < 500 and error.status != 429:
                raise RefusedError(f"cannot {action}: {reason}", error.status) from error
            raise ClusterError(f"cannot {action}: {reason}") from error
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            reason = str(getattr(error, "reason", None) or error).splitlines()[0][:200]
            raise ClusterError(f"cannot reach Kubernetes at {self.configuration.host}: {reason}") from error


def _json(method: Callable[..., Any], **arguments: Any) -> Object:
    return dict(json.loads(method(_preload_content=False, _request_timeout=TIMEOUT, **arguments).data))


@contextmanager
def _ignoring(status: int, words: str = "") -> Iterator[None]:
    """Suppress a RefusedError that has this HTTP status and contains `words`."""
    try:
        yield
    except RefusedError as error:
        if error.status != status or words not in str(error):
            raise


def _tls_context(configuration: Any) -> ssl.SSLContext:
    try:
        context = tls_context(configuration.ssl_ca_cert)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
    except OSError as error:
        raise InputError(f"cannot use the certificates given for {configuration.host}: {error}") from None
    if not configuration.verify_ssl:  # The kubeconfig sets insecure-skip-tls-verify.
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _load_service_account(configuration: Any) -> tuple[str, None]:
    """Load the pod's credentials into `configuration`, and return the pod's namespace and None for the proxy."""
    try:
        config.load_incluster_config(configuration)
        return POD_NAMESPACE.read_text().strip(), None
    except (config.ConfigException, OSError) as error:
        raise InputError(
            f"cannot use this pod's service account: {error}; mount its token, or set KUBECONFIG"
        ) from None


def _load_kubeconfig(configuration: Any) -> tuple[str, Proxy | None]:
    """Load the kubeconfig into `configuration`, and return the context's namespace and its cluster's proxy."""
    paths, context = os.environ.get("KUBECONFIG") or "~/.kube/config", os.environ.get(CONTEXT_VARIABLE) or None
    try:
        merged = config.kube_config.KubeConfigMerger(paths).config
        if merged is None:
            raise InputError(f"there is no kubeconfig at {paths}; give --kubeconfig or set KUBECONFIG")
        loader = config.kube_config.KubeConfigLoader(merged, context, config_base_path=None)
        loader.load_and_set(configuration)
        chosen = loader.current_context["context"]
        url = merged["clusters"].get_with_name(chosen["cluster"])["cluster"].safe_get("proxy-url")
        proxy = Proxy.parse(url, f"proxy-url in {paths}") if url else environment_proxy(configuration.host)
        return str(chosen.get("namespace") or "default"), proxy
    except (config.ConfigException, OSError) as error:
        raise InputError(f"cannot use the kubeconfig {paths}: {error}") from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError):
        # The message leaves the parser's error out, because that error may quote a token.
        raise InputError(f"{paths} is not a kubeconfig") from None
