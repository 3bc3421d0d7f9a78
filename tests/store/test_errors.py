from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest

from nasflow.errors import InputError, StoreError
from nasflow.search.setup.start import search_store
from nasflow.store import open_store
from tests.helpers import serve


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="must be a folder"):
        open_store(str(tmp_path / "file/demo")).get("search.json")


@pytest.mark.parametrize("location", ["gs://bucket/runs", "s3://", "s3:///runs", "s3:/bucket", "", "~no-such-user/x"])
def test_a_mistyped_address_is_not_taken_for_a_folder(location):
    with pytest.raises(InputError, match="cannot use"):
        search_store(location, "demo")


def test_s3_needs_credentials():
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        open_store("s3://bucket/runs")


@pytest.mark.parametrize(("name", "cure"), [("no-such-bucket", "create the bucket"), ("_", "invalid bucket name")])
def test_a_wrong_bucket(bucket, name, cure):
    with pytest.raises(InputError, match=cure):
        open_store(f"s3://{name}/demo").get("search.json")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"])
def test_a_wrong_setting_is_named_but_not_quoted(bucket, monkeypatch, variable):
    monkeypatch.setenv(variable, "hunter2hunter2")
    with pytest.raises(InputError, match=variable) as caught:
        open_store(bucket).get("search.json")
    assert "hunter2" not in str(caught.value)


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(tmp_path, monkeypatch):
    monkeypatch.setattr("os.scandir", Mock(side_effect=PermissionError(13, "Permission denied")))
    with pytest.raises(InputError, match=r"cannot list .*snapshots: Permission denied"):
        open_store(str(tmp_path)).keys("snapshots")


@pytest.mark.parametrize("failure", ["<Error><Code>InternalError</Code><Message>again</Message></Error>", "  "])
def test_an_upload_that_fails_after_200_ok_is_sent_again_or_reported(monkeypatch, request, failure):
    endings = [failure, "<CompleteMultipartUploadResult><ETag>a</ETag></CompleteMultipartUploadResult>", failure]

    class Bucket(BaseHTTPRequestHandler):
        def answer(self, text=""):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("ETag", "a")
            self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            self.answer(endings.pop(0) if "uploadId" in self.path else "<Result><UploadId>1</UploadId></Result>")

        do_PUT = do_DELETE = answer

    port = serve(ThreadingHTTPServer(("127.0.0.1", 0), Bucket), request)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "REGION": "a",
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "a",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NASFLOW_S3_PATIENCE", "0")
    (store := open_store("s3://bucket/runs")).put("large", large := bytes(6 * 2**20))
    assert endings == [failure]
    with pytest.raises(StoreError, match="cannot write s3://bucket/runs/large"):
        store.put("large", large)
