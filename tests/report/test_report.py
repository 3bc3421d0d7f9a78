"""The page in a real browser. The searches' results are made up."""

import pytest
from playwright.sync_api import expect

from nasflow.common.seeding import random_stream
from nasflow.records.curve import Curve, CurvePoint
from nasflow.records.trial import ClassErrors, Result
from nasflow.views.html.scripts import vega_bundle
from nasflow.views.html.summary import summary_html
from tests.custom.scripts import command_spec
from tests.helpers import Simulation, command, make_spec, stored
from tests.report.browsing import HOSTILE, assert_fits, chromium, column, drawn, quiet_page, wheel_over, x_range


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    with quiet_page(browser, offline=True, has_touch=True) as page:

        def open_report(search):
            command("report", search.store.location, "--out", tmp_path / "report.html")
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_report


def result_of(trial, offset=0):
    if trial.id in (1, 4):
        return Result(state="failed", error=f"</script>{HOSTILE} in step {trial.id}")
    rng = random_stream(trial.seed, str(trial.training))
    score = offset + float(rng.random())
    curve = [CurvePoint(epoch, 2 / epoch, score) for epoch in (1, 2)]
    classes = [ClassErrors(10, number, 0 if number else None) for number in range(10)]
    sizes = {"params": int(rng.integers(1000, 99_000)), "train_seconds": 360}
    return Result(state="succeeded", score=score, test=score, curve=Curve().extended(*curve), classes=classes, **sizes)


@pytest.mark.slow
@pytest.mark.ci
def test_a_finished_search(opened, tmp_path):
    strategies = ["rl", "ga", {"kind": "random", "name": HOSTILE}]
    spec = make_spec(
        name=HOSTILE, strategies=strategies, budget={"children": 18}, grid={"lr": [0.1, 0.2]}, baseline=True
    )
    search = Simulation(tmp_path / "s", spec)
    ledger, page = search.finish(result_of), opened(search)
    assert page.inner_text("h1") == f"{HOSTILE} finished"
    assert page.locator("img, [src], [href]").count() == 0
    assert (titles := page.locator("figure h3").all_inner_texts()) == [
        "Best so far", "Mean of the top 5 so far", "Mean of the top 15 so far", "Score against size",
        "Generations of ga", "The controller's entropy", "Children's learning curves",
        "Final training: score", "Final training: loss",
    ]  # fmt: skip
    assert all(drawn(page, title).locator(".mark-symbol path").count() for title in titles)
    winner, baseline = (ledger.score(trial) for trial in ledger.trials[-2:])
    assert f"the winner {'beats' if winner > baseline else 'does not beat'} ResNet-18" in page.inner_text("#verdict")
    assert page.inner_text("#spending tr:has-text('grid')").split()[-1] == "0.200"
    assert page.inner_text("#classes tbody tr").split() == ["9", "0", "10", "10.0%"]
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
    page.set_viewport_size({"width": 390, "height": 800})
    assert_fits(page)


@pytest.mark.parametrize(("kind", "rounds"), [("macro", 0), ("macro", 1), ("macro", 5), ("cell", 5)])
def test_a_running_search_fits_a_narrow_window(opened, tmp_path, kind, rounds):
    source = stored(tmp_path, {"train.txt": "the cat sat on the mat\n" * 30}) if kind == "cell" else "digits"
    search = Simulation(tmp_path / "s", make_spec(data={"source": source}, space={"kind": kind}, strategies=["random"]))
    for _ in range(rounds):
        search.round(lambda trial: result_of(trial, offset=100 * (kind == "cell")))
    page = opened(search)
    page.set_viewport_size({"width": 390, "height": 800})
    assert_fits(page)
    assert len(column(page, 1)) == 2 * rounds
    assert (page.locator("#diagram rect").count() > 6) == (rounds > 1)
    if kind == "cell":
        assert column(page, 5)[0] == f"{min(filter(None, map(search.ledger.score, search.ledger.trials))):.1f} ppl"


def test_the_front_and_its_winners_fit_a_phone(opened, tmp_path):
    front = {"space": {"nodes": [4, 5]}, "objectives": ["score", "multiply_adds"], "winners": 3, "baseline": True}
    search = Simulation(tmp_path / "s", make_spec(strategies=["random"], budget={"children": 8}, **front))
    ledger, page = search.finish(result_of), opened(search)
    page.set_viewport_size({"width": 390, "height": 800})
    assert drawn(page, "Score against multiply-adds").locator(".mark-symbol path").count() > 6
    assert page.locator("#winners tr").count() == len(ledger.ending.winners) + 2
    assert page.eval_on_selector_all(".card", "all => all.filter(card => card.scrollWidth > card.clientWidth)") == []


def test_a_plot_has_tooltips_and_zooms_by_wheel_and_by_pinch(opened, tmp_path):
    name = HOSTILE + "\\'\""
    search = Simulation(tmp_path / "s", make_spec(strategies=[{"kind": "random", "name": name}]))
    ledger, page = search.finish(result_of), opened(search)
    plot = drawn(page, "Score against size")
    best = max((trial for trial in ledger.trials if trial.is_child), key=lambda trial: ledger.score(trial) or 0)
    plot.locator(".mark-symbol path").first.hover(force=True)
    expect(tooltip := page.locator("#vg-tooltip-element")).to_contain_text(f"trial {best.id}")
    assert tooltip.inner_text().splitlines()[-1] == f"validation accuracy: {100 * ledger.score(best):.4g}%"
    drawn(page, "Best so far").locator(".mark-symbol path").last.hover(force=True)
    expect(tooltip).to_contain_text(name)
    assert page.locator("img").count() == 0

    whole = x_range(plot := drawn(page, "Best so far"))
    low, high = wheel_over(plot)
    assert whole[0] < low < high < whole[1]
    plot.dblclick()
    assert x_range(plot) == whole
    box, touch = plot.bounding_box(), page.context.new_cdp_session(page)
    for kind, gap in [("touchStart", 20), ("touchMove", 40), ("touchMove", 80), ("touchEnd", 0)]:
        fingers = [{"x": box["x"] + 250 + side * gap, "y": box["y"] + 100} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    low, high = x_range(plot)
    assert high - low < 0.6 * (whole[1] - whole[0])


def test_the_decision_that_matters_comes_first_and_stopped_children_are_mentioned(opened, tmp_path):
    decisions = {"idle": {"low": 0.0, "high": 1.0}, "image": ["relu", HOSTILE, "gelu"]}
    search = Simulation(tmp_path / "s", command_spec(tmp_path, "", decisions, strategies=["random"]))

    def outcome(trial):
        score = (trial.choices["image"] != HOSTILE) + trial.id / 1000
        return Result(state="stopped" if trial.id == 2 else "succeeded", score=score)

    search.round(outcome)
    search.round(outcome)
    assert "Too few to say" in opened(search).inner_text("#mattered")
    for _ in range(9):
        search.round(outcome)
    page = opened(search)
    name, share, best = page.inner_text("#mattered tr:nth-child(2)").split("\t")
    assert (name, share[-1], best) == ("image", "%", f'"{HOSTILE}"')
    assert "leaves out the 1 child that stopped early" in page.inner_text("#verdict")
    assert {"relu", "gelu"} < set(drawn(page, "Score by image").locator("text").all_text_contents())


def test_the_summary_for_a_notebook_is_plain_html(browser, tmp_path):
    search = Simulation(tmp_path, make_spec(name=HOSTILE, strategies=["random"], budget={"children": 3}))
    assert "0 of 5 done" in summary_html(search.manifest, search.journal)
    ledger = search.finish()
    with quiet_page(browser, offline=True) as page:
        page.set_content(summary_html(search.manifest, search.journal))
        rows = dict(row.split("\t") for row in page.locator("tr").all_inner_texts())
        assert page.locator("script, style, img").count() == 0
    assert (rows["search"], rows["winner"]) == (f"{HOSTILE}: finished", ledger.winner.genotype)
    assert rows["test accuracy"].startswith(f"{ledger.results[ledger.winner.id].test:.2%}")


def test_vega_is_bundled_once_and_an_unusable_cache_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr("vl_convert.javascript_bundle", iter(["first", "second"]).__next__)
    assert [vega_bundle(), vega_bundle()] == ["first", "first"]
    (tmp_path / "file").touch()
    monkeypatch.setenv("NASFLOW_CACHE", str(tmp_path / "file"))
    assert vega_bundle() == "second"
