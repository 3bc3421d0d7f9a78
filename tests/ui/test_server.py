"""The server's answers, over HTTP on loopback."""

import shutil
import signal
import subprocess
import sys
from urllib.parse import quote, urlsplit

import pytest
import urllib3
from waitress.trigger import trigger

from nasflow.errors import InputError
from nasflow.search.journal.ledger import CANCELLED, Owner
from nasflow.views.server.server import serve
from tests.helpers import COMMAND, ROOT, Simulation, make_spec

SMALL = {"strategies": ["random"], "budget": {"children": 3}}


def get(server, path="", method="GET", **headers):
    return urllib3.request(method, server.url + path, headers=headers, retries=False)


@pytest.fixture
def server(tmp_path):
    Simulation(tmp_path / "runs/good", make_spec(**SMALL)).finish()
    with serve(tmp_path / "runs", port=0, allow_hosts=["Nas.Example.com"]) as server:
        yield server


def test_closing_works_when_the_servers_thread_wakes_before_it_is_told_to(server, monkeypatch):
    write_to_pipe = trigger._physical_pull

    def write_twice(pipe):  # The first write stands for a request that has just been answered.
        write_to_pipe(pipe)
        server._thread.join(5)
        write_to_pipe(pipe)

    monkeypatch.setattr(trigger, "_physical_pull", write_twice)
    server.close()
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        get(server)


def test_only_loopback_and_the_allowed_names_are_answered(server):
    assert urlsplit(server.url).hostname == "127.0.0.1"
    own = ["localhost", "localhost:9999", "[::1]:80", "127.0.0.1", "nas.example.com:443", "NAS.example.com."]
    foreign = ["evil.invalid", "localhost.evil.invalid", "evil.invalid@localhost", "localhost:80@evil.invalid", ""]
    assert {get(server, Host=host).status for host in own} == {200}
    for path in ("", "search?name=good", "page.js", "missing"):
        assert {get(server, path, Host=host).status for host in [*foreign, "0.0.0.0"]} == {403}
    assert b"--allow-host" in get(server, Host="evil.invalid").data
    assert "script-src 'self';" in get(server).headers["Content-Security-Policy"]


def test_a_wrong_address_gets_a_clear_error_and_nothing_outside_the_store(server, tmp_path):
    shutil.copytree(tmp_path / "runs/good", tmp_path / "outside")
    shutil.copy(tmp_path / "outside/search.json", tmp_path)
    for name in ("../outside", str(tmp_path / "outside"), "..", "good/.", "..\\outside", "\0", "", "é" * 200):
        for path in ("search?name=", "trial?id=0&search=", "compare?search=good&search="):
            answer = get(server, path + quote(name))
            assert answer.status == 404 and b"has no search named" in answer.data, name
    assert {get(server, f"trial?search=good&id={id}").status for id in ("5", "-1", "x", "9" * 5000)} == {404}
    assert b"tick from 2 to 7 searches" in get(server, "compare?search=good&search=good").data
    assert (get(server, "good/search.json").status, get(server, method="POST").status) == (404, 405)


def test_searches_that_cannot_be_read_are_listed_beside_the_others(server, tmp_path):
    runs = tmp_path / "runs"
    for name in ("later", "cut", "gapped", "odd"):
        shutil.copytree(runs / "good", runs / name)
    (runs / "later/search.json").write_text('{"format": 99}')
    (runs / "cut/search.json").write_bytes((runs / "good/search.json").read_bytes()[:100])
    (runs / "odd/search.json").write_text("[]")
    for folder in ("snapshots", "journal"):
        shutil.rmtree(runs / "gapped" / folder)
    page = get(server).data.decode()
    assert (page.count(">unreadable<"), page.count(">finished<")) == (4, 1)
    assert "has format 99" in page and "is damaged" in page
    assert b"has format 99" in get(server, "search?name=later").data
    shutil.copy(runs / "good/search.json", runs / "cut")
    assert get(server, "search?name=cut").status == 200


def test_a_search_that_is_cancelled_or_replaced_is_read_again(server, tmp_path):
    (search := Simulation(tmp_path / "runs/new", make_spec(**SMALL))).round()
    assert b">running<" in get(server, "search?name=new").data
    search.journal.claim(Owner(engine=CANCELLED))
    assert b">cancelled<" in get(server, "search?name=new").data
    shutil.rmtree(tmp_path / "runs/new")
    assert get(server, "search?name=new").status == 404
    Simulation(tmp_path / "runs/new", make_spec(**SMALL), genotype="1-01|0-01-100|0-11-101-0001").finish()
    assert b"1 of 1 trial<" in get(server).data


def test_results_that_the_browser_has_are_not_sent_again(server):
    page = get(server, "search?name=good").data.decode()
    version = page.partition('data-version="')[2].partition('"')[0]
    again = get(server, "search?name=good", **{"Nasflow-Results": version}).data.decode()
    assert 'id="trials"' in page and 'id="trials"' not in again and ">finished<" in again


def test_every_released_format_is_shown_and_nothing_is_written(tmp_path):
    for fixture in (ROOT / "tests/fixtures").glob("*/search"):
        shutil.copytree(fixture, tmp_path / fixture.parent.name)
    names, before = [path.name for path in tmp_path.iterdir()], {p: p.stat().st_mtime_ns for p in tmp_path.rglob("*")}
    paths = ["", "compare?" + "&".join(f"search={name}" for name in names)]
    paths += [f"{page}={name}" for name in names for page in ("search?name", "trial?id=0&search")]
    with serve(tmp_path, port=0) as server:
        assert len(names) >= 4 and {path: get(server, path).status for path in paths} == dict.fromkeys(paths, 200)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_wrong_settings_are_refused_at_the_start(server, tmp_path):
    runs, taken = tmp_path / "runs", urlsplit(server.url).port
    for store, options, error in [
        (runs, {"port": taken}, f"cannot listen on 127.0.0.1 port {taken}: Address already in use"),
        (runs, {"port": 70_000}, "port must be 0-65535"),
        (runs, {"host": ""}, "the host is empty"),
        (runs, {"allow_hosts": ["https://example.com/"]}, "cannot allow the host"),
        (runs / "good", {}, "is one search; give the store that holds it"),
        (runs / "good/search.json", {}, "must be a folder"),
        ("s3://bucket", {}, "S3 needs AWS_ACCESS_KEY_ID"),
    ]:
        with pytest.raises(InputError, match=error):
            serve(store, **{"port": 0} | options)
    server.close()
    with serve(tmp_path / "not-yet", port=taken) as empty:
        assert b"0 searches" in get(empty).data and not (tmp_path / "not-yet").exists()


@pytest.mark.slow
def test_the_command_runs_no_stored_code_imports_no_torch_and_ends_on_sigterm(tmp_path):
    (tmp_path / "code").mkdir()
    layers = "nn.Flatten(), nn.Linear(64, choices['width']), nn.Linear(choices['width'], classes)"
    source = f"from torch import nn\ndef build(choices, shape, classes): return nn.Sequential({layers})"
    (tmp_path / "code/shown_nets.py").write_text(source)
    space = {
        "decisions": {"width": [8, 16]},
        "model": "shown_nets:build",
        "folder": str(tmp_path / "code"),
    }
    Simulation(tmp_path / "runs/own", make_spec(space=space, **SMALL)).finish()
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "ui", "--port=0"]
    with (
        (tmp_path / "imports").open("w") as imports,
        subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=imports, text=True) as process,
    ):
        try:
            page = urllib3.request("GET", process.stdout.readline().split()[3] + "search?name=own").data
        finally:
            process.send_signal(signal.SIGTERM)
    imported = {line.split()[-1] for line in (tmp_path / "imports").read_text().splitlines()}
    assert (process.returncode, b"Score by width" in page) == (0, True)
    assert "flask" in imported and not imported & {"torch", "shown_nets", "mlflow"}
