"""The live pages in a real browser."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from benchmarks import page_load
from nasflow.records.trial import Result
from nasflow.search.journal.heartbeat import write_heartbeat
from nasflow.search.journal.ledger import Owner
from nasflow.views.server.server import serve
from tests.custom.scripts import command_keys
from tests.helpers import COMMAND, Simulation, made_up_result, make_spec
from tests.report.browsing import HOSTILE, assert_fits, chromium, column, drawn, quiet_page, wheel_over, x_range

# The command goes on to each of its epochs when the test makes a file for that epoch.
GATED = f"""
for epoch in (1, 2, 3):
    while not Path(sys.argv[1], f"epoch-{{epoch}}").exists():
        time.sleep(0.05)
    print(f"reached {{epoch}} </pre>{HOSTILE}", flush=True)
    report(epoch=epoch, loss=choices["x"] / epoch)
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "width"),
    [
        ("s3", 390),
        pytest.param("folder", 1280, marks=pytest.mark.slow),
        pytest.param("folder", 390, marks=pytest.mark.slow),
        pytest.param("s3", 1280, marks=pytest.mark.slow),
    ],
)
def test_a_real_search_is_followed_from_its_start_to_its_end(browser, tmp_path, request, where, width):
    store = request.getfixturevalue("bucket") if where == "s3" else str(tmp_path / "runs")
    keys = command_keys(tmp_path, GATED, {"x": [6, 12]}, [str(tmp_path)], budget={"children": 2})
    (tmp_path / "spec.yaml").write_text(json.dumps(keys))
    (tmp_path / "epoch-1").touch()
    with serve(store, port=0) as server, quiet_page(browser, width) as page, quiet_page(browser, width) as log_page:
        page.goto(server.url)
        expect(page.locator("h1")).to_have_text("0 searches")
        search = subprocess.Popen([*COMMAND, "run", tmp_path / "spec.yaml", "--store", store])
        request.addfinalizer(lambda: (search.terminate(), search.wait()))
        page.get_by_role("link", name="test", exact=True).click()
        expect(epoch := page.locator("#training tr[data-key='0'] td:nth-child(3)")).to_have_text("1")
        page.evaluate("window.wasNotReloaded = true")
        log_page.goto(page.locator("#training a").first.evaluate("link => link.href"))
        expect(log_page.locator(".log")).to_have_text(f"reached 1 </pre>{HOSTILE}")
        plot = drawn(page, "In training: score")

        (tmp_path / "epoch-2").touch()
        expect(epoch).to_have_text("2")
        expect(log_page.locator(".log")).to_contain_text("reached 2")
        assert x_range(plot)[1] > 2 and plot.locator(".mark-line path").count() >= 1
        assert_fits(page)
        assert_fits(log_page)

        (tmp_path / "epoch-3").touch()
        expect(page.locator("h1")).to_have_text("test finished")
        expect(log_page.locator("h1")).to_have_text("Trial 0 of test succeeded")
        assert "reached 3" in log_page.inner_text(".log")
        assert (column(page, 5), page.locator("#training").count()) == (["2", "4"], 0)
        assert page.evaluate("window.wasNotReloaded") and search.wait(30) == 0


@pytest.mark.slow
def test_an_update_keeps_the_zoom_the_filter_the_order_and_the_scroll(browser, tmp_path):
    def outcome(trial):
        return Result(state="failed", error="broke", log="why") if trial.id == 1 else made_up_result(trial)

    search = Simulation(tmp_path / "s", make_spec(strategies=["random", "ga"], budget={"children": 30}))
    for _ in range(5):
        search.round(outcome)
    with quiet_page(browser, 390) as page:
        with serve(tmp_path, port=0) as server:
            page.goto(f"{server.url}search?name=s")
            page.click("#failures summary")
            page.click("#trials th:has-text('id')")
            page.fill("#filter", "random")
            zoomed = wheel_over(plot := drawn(page, "Best so far"))
            top = plot.bounding_box()["y"]
            for _ in range(16):
                search.round(outcome)
            expect(page.locator("#range")).to_have_text("1 to 21 of 21")
            assert (x_range(plot), round(plot.bounding_box()["y"] - top)) == (zoomed, 0)
            assert column(page, 1) == [str(trial.id) for trial in search.ledger.trials if trial.strategy == "random"]
            assert page.evaluate("document.activeElement.id") == "filter"
            assert page.locator("#failures details[open]").count() == 1
            # A plot whose axes change is made anew.
            plot.evaluate(
                "plot => plot.setAttribute('spec', plot.getAttribute('spec').replaceAll('children', 'other'))"
            )
            expect(plot).to_contain_text("other")
            assert x_range(plot) == zoomed
            plot.dblclick()
            assert x_range(plot)[1] > 20
        expect(page.locator("#stale")).to_have_text("This page is out of date: the server does not answer")


def test_the_list_says_what_a_search_waits_for_and_leads_to_a_comparison(browser, tmp_path):
    name = HOSTILE + " &?#%'\""
    Simulation(tmp_path / name, make_spec(name=name, strategies=["random"], budget={"children": 3})).finish()
    waiting = Simulation(tmp_path / "waiting", make_spec(strategies=["random"], metric="macro_f1"))
    waiting.journal.claim(Owner(engine="kubernetes", run=waiting.journal.head.run))
    with serve(tmp_path, port=0) as server, quiet_page(browser, 390) as page:
        page.goto(server.url)
        for box in page.get_by_role("checkbox").all():
            box.check()
        write_heartbeat(waiting.store, waiting.journal.head.run, ["no node has a free GPU"])
        expect(page.locator(".card").first).to_contain_text("Waiting: no node has a free GPU")
        assert_fits(page)
        page.get_by_role("button").click()
        expect(page.locator(".warning", has_text="different metrics")).to_be_visible()
        assert page.inner_text("#differences tr:has-text('budget.children')").split() == ["budget.children", "24", "3"]
        assert drawn(page, f"Best so far of {name}").locator(".mark-line path").count() == 1
        assert_fits(page)
        page.get_by_role("link", name=name).first.click()
        expect(page.locator("h1")).to_have_text(f"{name} finished")
        page.locator("#trials a", has_text="2").click()
        expect(page.locator("h1")).to_have_text(f"Trial 2 of {name} succeeded")
        page.goto(f"{server.url}search?name=waiting")
        assert page.inner_text(".waiting") == "Waiting: no node has a free GPU"


def test_a_page_recovers_when_its_search_appears(browser, tmp_path):
    with serve(tmp_path, port=0) as server, quiet_page(browser) as page:
        page.goto(f"{server.url}search?name=late")
        assert "has no search named 'late'" in page.inner_text("#problem")
        Simulation(tmp_path / "late", make_spec(strategies=["random"], budget={"children": 3})).finish()
        expect(page.locator("#range")).to_have_text("1 to 5 of 5")


@pytest.mark.slow
def test_12800_simulated_trials_open_quickly(browser, tmp_path):
    """benchmarks/page_load.py measures this against 3 s. The limit here allows for a busy machine."""
    page_load.store_search(str(tmp_path))
    with page_load.serving(str(tmp_path)) as url:
        assert max(page_load.seconds_to_open(browser, url, width) for width in (1280, 390)) < 10
