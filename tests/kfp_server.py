"""A loopback stand-in for the KFP API server. It checks each request with KFP's own API models."""

import json
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api as api
import yaml
from google.protobuf.json_format import ParseDict
from kfp.kubernetes import kubernetes_executor_config_pb2
from kfp.pipeline_spec import pipeline_spec_pb2

PARAMETER_TYPES = {"STRING": str, "STRUCT": dict, "LIST": list}


class RefusalError(Exception):
    def __init__(self, code, message, key="message"):
        self.code, self.body = code, {key: message}


def check_model(body, model):
    for key, value in body.items():
        kind = model.openapi_types[key]
        if hasattr(api, kind):
            check_model(value, getattr(api, kind))
        elif kind != "object":
            assert isinstance(value, {"str": str, "dic": dict}[kind[:3]]), key


def check_pipeline(spec, platform):
    ParseDict(spec, pipeline_spec_pb2.PipelineSpec())
    ParseDict(platform, pipeline_spec_pb2.PlatformSpec())
    for executor in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        ParseDict(executor, kubernetes_executor_config_pb2.KubernetesExecutorConfig())


def check_run(run):
    check_model(run, api.V2beta1Run)
    spec = run["pipeline_spec"]["pipeline_spec"]
    check_pipeline(spec, run["pipeline_spec"]["platform_spec"])
    declared, given = spec["root"]["inputDefinitions"]["parameters"], run["runtime_config"]["parameters"]
    assert {name for name, parameter in declared.items() if not parameter.get("isOptional")} <= given.keys()
    for name, value in given.items():
        assert isinstance(value, PARAMETER_TYPES[declared[name]["parameterType"]]), name


class KfpServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"http://127.0.0.1:{self.server_port}/pipeline"
        self.credential = None  # (header, value); with it the server is in multi-user mode
        self.experiments, self.runs, self.pipelines, self.versions = [], [], [], []
        self.refuses_runs = self.refuses_uploads = False

    def answer(self, method, path, query, body):
        match method, path:
            case "GET", ["healthz"]:
                return {"multi_user": bool(self.credential)}
            case "GET", ["experiments" | "pipelines" as kind]:
                assert query.get("namespace") or not self.credential
                return {kind: matching(getattr(self, kind), query, namespace=query.get("namespace"))}
            case "POST", ["experiments"]:
                check_model(body, api.V2beta1Experiment)
                return added(self.experiments, body, "experiment_id")
            case "POST", ["runs"]:
                check_run(body)
                assert body["experiment_id"] in [each["experiment_id"] for each in self.experiments]
                if self.refuses_runs:
                    raise RefusalError(400, "no runs today")
                return added(self.runs, body | {"state": "PENDING"}, "run_id")
            case "GET", ["runs", id]:
                return self.runs[int(id)]
            case "POST", ["runs", id] if id.endswith(":terminate"):
                self.runs[int(id.partition(":")[0])]["state"] = "CANCELED"
                return {}
            case "POST", ["pipelines", "upload" | "upload_version"] if self.refuses_uploads:
                raise RefusalError(400, "unknown template format", "error_message")
            case "POST", ["pipelines", "upload"]:
                check_pipeline(*body)
                return added(self.pipelines, query, "pipeline_id")
            case "POST", ["pipelines", "upload_version"]:
                check_pipeline(*body)
                return added(self.versions, query, "pipeline_version_id")
            case "GET", ["pipelines", id, "versions"]:
                return {"pipeline_versions": matching(self.versions, query, pipelineid=id)}
        raise RefusalError(404, "Not Found")


def added(records, record, key):
    records.append(record | {key: str(len(records))})
    return records[-1]


def matching(records, query, **wanted):
    (predicate,) = json.loads(query["filter"])["predicates"]
    assert predicate["operation"] == "EQUALS"
    wanted[predicate["key"]] = predicate["stringValue"]
    return [record for record in records if all(record.get(key) == value for key, value in wanted.items())]


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, credential = urlsplit(self.path), self.server.credential
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not url.path.startswith("/pipeline/apis/v2beta1/"):
            return self.send(200, b"<html>Kubeflow</html>", "text/html")
        try:
            if credential and self.headers.get(credential[0]) != credential[1]:
                raise RefusalError(401, "Request header error: there is no user identity header.")
            if "multipart" in (kind := self.headers.get("Content-Type", "")):
                (part,) = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).get_payload()
                assert part.get_param("name", header="Content-Disposition") == "uploadfile"
                body = list(yaml.safe_load_all(part.get_payload(decode=True)))
            elif body:
                body = json.loads(body)
            code, answer = (
                200,
                self.server.answer(self.command, url.path.split("/")[4:], dict(parse_qsl(url.query)), body),
            )
        except RefusalError as error:
            code, answer = error.code, error.body
        except Exception as error:
            code, answer = 400, {"message": f"not a valid request: {error!r}"}
        self.send(code, json.dumps(answer).encode(), "application/json")

    do_GET = do_POST = respond

    def send(self, code, content, kind):
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
