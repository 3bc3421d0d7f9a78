"""The variables that name an S3 server, the permissions needed there, and servers that differ from MinIO."""

import json
import os
import re
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from minio.credentials import AssumeRoleProvider

from nasflow.errors import InputError
from nasflow.store import open_store
from nasflow.store.s3_settings import KEYS
from tests.helpers import ROOT, serve


def assert_works(location):
    store, large = open_store(location), bytes(6 * 2**20)  # sent in parts
    store.put("folder/key", large)
    assert (store.get("folder/key"), store.keys("folder"), store.get("absent")) == (large, ["folder/key"], None)
    store.delete("folder/key")
    assert store.keys("") == []


def test_the_endpoint_for_s3_comes_before_the_general_one(bucket, monkeypatch, closed_port):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_port}")
    assert_works(bucket)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "nonsense")
    with pytest.raises(InputError, match="AWS_ENDPOINT_URL_S3 must look like"):
        open_store(bucket)


def test_nasflows_own_variables_hide_those_meant_for_kfps_launcher(bucket, monkeypatch, closed_port):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"NASFLOW_{name}", os.environ[name])
    for name in KEYS:
        monkeypatch.setenv(name, "the-launchers")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port}")
    assert_works(bucket)


def test_the_documented_permissions_are_enough(bucket, monkeypatch):
    (policy,) = re.findall(r"```json\n(.+?)```", (ROOT / "docs/reference/store.md").read_text(), re.S)
    policy = json.loads(policy.replace("BUCKET", bucket.removeprefix("s3://")))
    policy["Statement"].append({"Effect": "Deny", "Action": "s3:GetBucketLocation", "Resource": "arn:aws:s3:::*"})
    keys = {"access_key": os.environ["AWS_ACCESS_KEY_ID"], "secret_key": os.environ["AWS_SECRET_ACCESS_KEY"]}
    issued = AssumeRoleProvider(
        sts_endpoint=os.environ["AWS_ENDPOINT_URL"], policy=json.dumps(policy), **keys
    ).retrieve()
    for name, value in zip(KEYS, (issued.access_key, issued.secret_key, issued.session_token), strict=True):
        monkeypatch.setenv(name, value)
    assert_works(f"{bucket}/PREFIX/demo")
    with pytest.raises(InputError, match="AccessDenied"):
        open_store(f"{bucket}/elsewhere").put("key", b"")


@pytest.fixture
def cloud(monkeypatch, request):
    """The requests made of a stand-in that, like AWS, keeps its region from GetBucketLocation, and like GCS has no
    key to delete."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            region = self.headers["Authorization"].split("/")[2]
            requests.append((self.command, region))
            status, code = (404, "NoSuchKey") if region == "eu-north-1" else (301, "PermanentRedirect")
            status, code = (403, "AccessDenied") if "location" in self.path else (status, code)
            self.send_response(status)
            self.send_header("Content-Type", "application/xml; charset=UTF-8")
            if self.command == "HEAD":
                self.send_header("x-amz-bucket-region", "eu-north-1")
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode() * (self.command != "HEAD"))

        do_GET = do_HEAD = do_DELETE = respond

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{serve(HTTPServer(('127.0.0.1', 0), Handler), request)}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    return requests


def test_the_region_is_found_once_without_get_bucket_location(cloud):
    store = open_store("s3://bucket/demo")
    assert (store.get("a"), store.get("b")) == (None, None)
    assert cloud == [("GET", "us-east-1"), ("HEAD", "us-east-1"), ("GET", "eu-north-1"), ("GET", "eu-north-1")]


def test_a_404_for_deleting_a_missing_key_is_success(cloud, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    open_store("s3://bucket/demo").delete("absent")
    assert cloud == [("DELETE", "eu-north-1")]
