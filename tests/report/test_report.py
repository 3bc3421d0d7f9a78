"""The page in a real browser. The searches' results are made up."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from nasflow.common.seeding import random_stream
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.trial import ClassErrors, Result
from tests.helpers import Simulation, command, make_spec, stored

HOSTILE = "<img src=x onerror=alert(1)><!--"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        stop = pytest.fail if os.environ.get("NASFLOW_REQUIRE_BROWSER") else pytest.skip
        stop("THE REPORT IS NOT TESTED IN A BROWSER: put `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    page, incidents = browser.new_page(offline=True), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda incident: incidents.append(incident))

    def open_report(search):
        command("report", search.store.location, "--out", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    assert not incidents
    page.close()


def result_of(trial, offset=0):
    if trial.id in (1, 4):
        return Result(state="failed", error=f"</script>{HOSTILE} in step {trial.id}")
    rng = random_stream(trial.seed, str(trial.training))
    score = offset + float(rng.random())
    curve = [CurvePoint(epoch, 2 / epoch, score) for epoch in (1, 2)]
    classes = [ClassErrors(10, number, 0 if number else None) for number in range(10)]
    sizes = {"params": int(rng.integers(1000, 99_000)), "train_seconds": 360}
    return Result(state="succeeded", score=score, test=score, curve=Curve().extended(*curve), classes=classes, **sizes)


def column(page, number):
    return page.locator(f"#trials tbody td:nth-child({number})").all_inner_texts()


def test_a_finished_search(opened, tmp_path):
    strategies = ["rl", "ga", {"kind": "random", "name": HOSTILE}]
    spec = make_spec(
        name=HOSTILE, strategies=strategies, budget={"children": 18}, grid={"lr": [0.1, 0.2]}, baseline=True
    )
    search = Simulation(tmp_path / "s", spec)
    ledger, page = search.finish(result_of), opened(search)
    assert page.inner_text("h1") == f"{HOSTILE} finished"
    assert page.locator("img, [src], [href]").count() == 0
    assert page.locator("figure h3").all_inner_texts() == [
        "Best so far", "Mean of the top 5 so far", "Mean of the top 15 so far", "Score against size",
        "Generations of ga", "The controller's entropy", "Children's learning curves",
        "Final training: score", "Final training: loss",
    ]  # fmt: skip
    winner, baseline = (ledger.score(trial) for trial in ledger.trials[-2:])
    assert f"the winner {'beats' if winner > baseline else 'does not beat'} ResNet-18" in page.inner_text("#verdict")
    assert page.inner_text("#spending tr:has-text('grid')").split()[-1] == "0.200"
    assert page.inner_text("#classes tr:nth-child(2)").split() == ["9", "9", "10", "90%", "0"]
    assert page.locator("#grid tr").count() == 3
    assert page.inner_text("#failures tr:nth-child(2)") == f"2\t</script>{HOSTILE} in step 1\t1, 4"

    scores = sorted(filter(None, map(ledger.score, ledger.trials)))
    assert column(page, 5) == [f"{score:.2%}" for score in scores[::-1][:25]]
    page.click("#trials th:has-text('score')")
    assert column(page, 5) == [f"{score:.2%}" for score in scores[:25]]
    page.click("#trials th:has-text('id')")
    page.click("#next")
    assert column(page, 1) == [str(id) for id in range(25, 50)]
    page.fill("#filter", "failed")
    assert column(page, 1) == ["1", "4"]


@pytest.mark.parametrize(("kind", "rounds"), [("macro", 0), ("macro", 1), ("macro", 5), ("cell", 5)])
def test_a_running_search_fits_a_narrow_window(opened, tmp_path, kind, rounds):
    source = stored(tmp_path, {"train.txt": "the cat sat on the mat\n" * 30}) if kind == "cell" else "digits"
    search = Simulation(tmp_path / "s", make_spec(data={"source": source}, space={"kind": kind}, strategies=["random"]))
    for _ in range(rounds):
        search.round(lambda trial: result_of(trial, offset=100 * (kind == "cell")))
    page = opened(search)
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert len(column(page, 1)) == 2 * rounds
    assert (page.locator("#diagram rect").count() > 6) == (rounds > 1)
    if kind == "cell":
        assert column(page, 5)[0] == f"{min(filter(None, map(search.ledger.score, search.ledger.trials))):.1f} ppl"
