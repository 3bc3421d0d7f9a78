"""A client for the Kubeflow Pipelines (KFP) API.

It wraps the generated API client, because the SDK's client probes the cluster and has no timeouts.
"""

import hashlib
import json
import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kfp_server_api as api
import urllib3
import yaml

from nasflow.common.network import Http, tls_context
from nasflow.errors import InputError, NasflowError, RefusedError

TIMEOUT = (10, 120)  # These are the connect and read timeouts, in seconds.
ENDED_STATES = ("SUCCEEDED", "SKIPPED", "FAILED", "CANCELING", "CANCELED")
CREDENTIALS_ADVICE = "check --namespace, and set KFP_TOKEN or KFP_COOKIE"


def compiled_pipelines() -> dict[str, Path]:
    """Return the compiled pipelines' files by name, from the installed package or else the source tree."""
    package = Path(__file__).parents[2]
    folder = package / "pipelines" if (package / "pipelines").is_dir() else package.parents[1] / "pipelines/compiled"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


class Kfp:
    """A client for one Kubeflow Pipelines API server."""

    def __init__(self, host: str, token: str | None = None, cookie: str | None = None) -> None:
        self.host = _checked_host(host)
        configuration = api.Configuration(host=self.host)
        if token:
            configuration.api_key = {"authorization": _read_secret(token, "token").removeprefix("Bearer ")}
            configuration.api_key_prefix = {"authorization": "Bearer"}
        self.client = api.ApiClient(configuration, cookie=_read_secret(cookie, "cookie") if cookie else None)
        # Redirects are not followed, because they lead to a login page that must not receive the cookie.
        retries = urllib3.Retry(total=2, backoff_factor=0.3, redirect=False)
        ssl_context = _ssl_context() if self.host.startswith("https") else None
        self.client.rest_client.pool_manager = Http(retries=retries, ssl_context=ssl_context)
        self.runs = api.RunServiceApi(self.client)

    def is_multi_user(self) -> bool:
        return bool(
            self._call("reach the API", api.HealthzServiceApi(self.client).healthz_service_get_healthz).multi_user
        )

    def experiment(self, name: str, namespace: str | None) -> str:
        """Return the id of the named experiment, creating the experiment if it does not exist."""
        service = api.ExperimentServiceApi(self.client)
        query = {"filter": _equals_filter("display_name", name), "namespace": namespace}
        experiments = self._call("list experiments", service.experiment_service_list_experiments, **query).experiments
        if not experiments:
            body = api.V2beta1Experiment(display_name=name, namespace=namespace)
            experiments = [self._call("create an experiment", service.experiment_service_create_experiment, body)]
        return str(experiments[0].experiment_id)

    def start(self, pipeline: str, parameters: dict[str, Any], name: str, experiment: str, account: str | None) -> str:
        """Create a run and return its id. The request includes the pipeline, so no upload is needed."""
        spec, platform = yaml.safe_load_all(compiled_pipelines()[pipeline].read_text(encoding="utf-8"))
        body = api.V2beta1Run(
            display_name=name,
            experiment_id=experiment,
            pipeline_spec={"pipeline_spec": spec, "platform_spec": platform},
            runtime_config=api.V2beta1RuntimeConfig(parameters=parameters),
            service_account=account,
        )
        return str(self._call("create a run", self.runs.run_service_create_run, body).run_id)

    def final_state(self, run: str) -> str | None:
        """Return the state in which the run ended, `DELETED` if the run is gone, or None while it is active."""
        try:
            state = self._call("read the run", self.runs.run_service_get_run, run).state
        except RefusedError as error:
            if error.status == 404:
                return "DELETED"
            raise
        return state if state in ENDED_STATES else None

    def terminate(self, run: str) -> None:
        if not self.final_state(run):
            self._call("terminate the run", self.runs.run_service_terminate_run, run)

    def page(self, run: str) -> str:
        """Return the URL of the run's page in the KFP UI."""
        return f"{self.host}/#/runs/details/{run}"

    def upload(self, name: str, path: Path, namespace: str | None) -> None:
        """Upload a pipeline, or add a version to the existing pipeline of that name.

        A version is named after a hash of the file, so the same version is never added twice.
        """
        service, uploads = api.PipelineServiceApi(self.client), api.PipelineUploadServiceApi(self.client)
        query = {"filter": _equals_filter("name", name), "namespace": namespace}
        pipelines = self._call("list pipelines", service.pipeline_service_list_pipelines, **query).pipelines
        pipelines = pipelines or [
            self._call("upload", uploads.upload_pipeline, str(path), name=name, namespace=namespace)
        ]
        version, pipeline_id = f"{name}-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}", pipelines[0].pipeline_id
        listed = self._call(
            "list versions",
            service.pipeline_service_list_pipeline_versions,
            pipeline_id,
            filter=_equals_filter("name", version),
        )
        if not listed.pipeline_versions:
            self._call("upload", uploads.upload_pipeline_version, str(path), name=version, pipelineid=pipeline_id)

    def _call(self, action: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call an API method with a timeout, and turn its failures into nasflow errors that name `action`."""
        failure = f"cannot {action} at {self.host}"
        try:
            answer = method(*arguments, _request_timeout=TIMEOUT, **options)
        except api.ApiException as error:
            reason = f"{error.status} {error.reason}".splitlines()[0]
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                body = json.loads(error.body)  # The upload endpoints use the key `error_message`.
                reason = " ".join((body.get("message") or body["error_message"]).split())[:500]
            if 300 <= error.status < 400 or error.status in (401, 403):
                raise RefusedError(f"{failure}: {reason}; {CREDENTIALS_ADVICE}", error.status) from None
            if 400 <= error.status < 500:
                raise RefusedError(f"{failure}: {reason}", error.status) from None
            raise NasflowError(f"{failure}: {reason}") from None
        except urllib3.exceptions.HTTPError as error:
            reason = str(getattr(error, "reason", None) or error).splitlines()[0][:200]
            raise InputError(f"{failure}: {reason}; check --host") from None
        if "html" in (self.client.last_response.getheader("Content-Type") or ""):
            raise InputError(
                f"{failure}: it answers with a web page; --host may lack /pipeline, or {CREDENTIALS_ADVICE}"
            )
        return answer


def _ssl_context() -> ssl.SSLContext:
    try:
        return tls_context(os.environ.get("SSL_CERT_FILE"))
    except OSError as error:
        raise InputError(f"SSL_CERT_FILE must name a PEM file: {error}") from None


def _equals_filter(key: str, value: str) -> str:
    return json.dumps({"predicates": [{"operation": "EQUALS", "key": key, "stringValue": value}]})


def _checked_host(host: str) -> str:
    with suppress(ValueError):
        url = urlsplit(host.strip())
        if url.scheme in ("http", "https") and url.hostname and "@" not in url.netloc and url.port != 0:
            return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"
    raise InputError("--host must look like https://host/pipeline or http://host:port, with no password in it")


def _read_secret(given: str, what: str) -> str:
    """Return a token or cookie that is given directly or as @FILE, and check that it is one line of ASCII."""
    try:
        text = Path(given[1:]).expanduser().read_text(encoding="utf-8-sig") if given.startswith("@") else given
    except (OSError, UnicodeError, RuntimeError):
        raise InputError(f"cannot read the {what} from {given[1:]!r} as UTF-8 text") from None
    if not (text := text.strip()) or not (text.isascii() and text.isprintable()):
        raise InputError(f"the {what} must be one line of ASCII text")
    return text


def kfp_at(host: str | None, token: str | None = None, cookie: str | None = None) -> Kfp | None:
    """Return a client, or None if no host is given. The credentials default to KFP_TOKEN and KFP_COOKIE."""
    return Kfp(host, token or os.environ.get("KFP_TOKEN"), cookie or os.environ.get("KFP_COOKIE")) if host else None
