"""The pages of a photo search with 81 classes, in a real browser. Its training is made up, but its test is scored."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from nasflow.data.images import Images
from nasflow.records.trial import Result
from nasflow.tasks.images.batches import DeviceImages
from nasflow.tasks.images.settings import ImageTraining
from nasflow.tasks.images.shown_images import shown_images
from nasflow.views.server.server import serve
from tests.backbones import backbone_folder
from tests.helpers import Simulation, make_spec
from tests.latency.conftest import device  # noqa: F401
from tests.report.browsing import assert_fits, chromium, column, quiet_page

NAMES = [f"Arla-Ecological-Medium-Fat-Milk-{number}" for number in range(81)]
SCORES = {"search": 0.55, "shortlist": 0.33, "grid": 0.6, "final": 0.7}
WIDTHS = pytest.mark.parametrize("width", [390, 1280])


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def start(device, tmp_path):  # noqa: F811
    """Starts a search, and returns it with the function that makes up its results."""
    rng, labels = np.random.default_rng(0), np.arange(810) % 81
    pixels = rng.integers(0, 256, (810, 32, 32, 3), np.uint8)
    np.savez(tmp_path / "a.npz", x=pixels, y=labels, classes=NAMES)
    space = {"backbones": [backbone_folder(tmp_path, "resnet")], "sizes": [32, 48]}
    keys = {
        "data": {"source": str(tmp_path / "a.npz")},
        "space": space,
        "strategies": ["random"],
        "budget": {"children": 30},
    }

    def started(name, **more):
        search = Simulation(tmp_path / "runs" / name, make_spec(**keys, limits={"latency_ms": 50}, **more))

        def outcome(trial):
            if trial.id in (3, 7):
                return Result(state="failed", error="out of memory", log="why")
            result = Result(
                state="succeeded", score=SCORES[trial.stage] + trial.id / 1000, params=27_880_881, train_seconds=1
            )
            if trial.is_final:
                logits = rng.normal(2 * (1 if trial.promotion else 2) * np.eye(81)[labels])
                logits[labels == 79, 80] = 20  # This pair makes the commonest mistake.
                (target := search.manifest.task.target).record(result, "accuracy", logits, labels)
                images = DeviceImages(Images(pixels, labels), [0] * 3, [1] * 3, torch.device("cpu"))
                result.mistakes, result.right = shown_images(
                    target.verdicts(logits, labels), images, None, ImageTraining()
                )
                result.score -= 0.2 * bool(trial.promotion)
            return result

        return search, outcome

    return started


def shot(page, name):
    if folder := os.environ.get("NASFLOW_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}-{page.viewport_size['width']}.png"), full_page=True)


@WIDTHS
def test_a_finished_search_leads_with_its_verdict_and_shows_every_class(browser, start, tmp_path, width):
    search, outcome = start("s", grid={"lr": [0.001, 0.002]})
    search.finish(outcome)
    with serve(tmp_path / "runs", port=0) as server, quiet_page(browser, width) as page:
        page.goto(f"{server.url}search/s")
        headline = page.inner_text("#headline")
        assert (
            "ahead of the stock network's probe" in headline and "constant answer (1.23%), which is beyond" in headline
        )
        assert "within the limit of 50 ms" in page.inner_text(".tiles") and " MB" in page.inner_text(".tiles")
        assert "By their probes, the best network scored 5" in page.inner_text("#verdict")
        assert page.inner_text("#pairs tbody tr").split("\t") == [NAMES[79], NAMES[80], "10 of 10"]
        assert page.locator("#classes tbody tr").count() == 81
        assert page.locator(f"#confusion td[title^='{NAMES[79]} taken for {NAMES[80]}']").inner_text() == "10"
        cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.id)"
        assert page.eval_on_selector_all("#trust-section .card, #trust-section .scroll", cut_off) == []
        small = (photo := page.locator("#mistakes img").first).bounding_box()["width"]
        photo.click()
        assert photo.bounding_box()["width"] > 1.9 * small
        assert_fits(page)
        assert page.evaluate("getComputedStyle(document.querySelector('.swatch')).printColorAdjust") == "exact"
        shot(page, "finished")

        for words, count in [("27,880,881 grid", 2), ("resnet shortlist", 5), ("lr 0.002 grid", 1), ("0.556", 0)]:
            page.fill("#filter", words)
            assert len(column(page, 1)) == count, words
        page.fill("#filter", "probe")
        page.click("#trials th:has-text('latency')")
        page.click("#next")
        ids = column(page, 1)
        assert all(each.endswith(" ms") for each in column(page, 7))
        page.locator("#trials a").first.click()
        assert "has no training settings" in page.inner_text("#details") and "weight_decay" not in page.inner_text(
            "#details"
        )
        page.go_back()
        assert (page.input_value("#filter"), column(page, 1)) == ("probe", ids)
        page.goto(f"{server.url}search/s/wrong")
        page.get_by_role("link", name="All searches").click()
        expect(page.locator("h1")).to_have_text("1 search")


@WIDTHS
def test_a_search_in_progress_keeps_its_best_score_the_table_and_the_focus(browser, start, tmp_path, width):
    search, outcome = start("s")
    with serve(tmp_path / "runs", port=0) as server, quiet_page(browser, width) as page:
        page.goto(f"{server.url}search?name=s")
        assert "sample networks are being timed" in page.inner_text("header") and "-" not in page.inner_text(".tiles")
        running = page.evaluate("getComputedStyle(document.querySelector('.state')).background")
        for _ in range(3):
            search.round(outcome)
        expect(page.locator("#range")).to_contain_text(f"of {len(search.ledger.trials)}")
        page.click("#trials th:has-text('id')")
        (link := page.locator("#trials a").first).focus()
        link.evaluate("link => link.scrollIntoView({block: 'center'})")
        top = link.bounding_box()["y"]
        while not any(
            trial.stage == "shortlist" and trial.id in search.ledger.results for trial in search.ledger.trials
        ):
            search.round(outcome)
        expect(page.locator("#shortlist")).to_be_attached()
        expect(page.locator("#range")).to_contain_text(f"of {len(search.ledger.trials)}")
        assert abs(link.bounding_box()["y"] - top) < 2 and page.evaluate("document.activeElement.textContent") == "0"
        assert page.inner_text(".tile").startswith("5") and page.inner_text(".tile").endswith("so far, by a probe")
        assert_fits(page)
        shot(page, "running")
        page.goto(f"{server.url}trial?search=s&id=0")
        assert page.evaluate("getComputedStyle(document.querySelector('.state')).background") != running


@WIDTHS
def test_three_searches_are_compared_like_with_like(browser, start, tmp_path, width):
    for name, rounds in {"first": 3, "second": 18, "third": 19}.items():
        search, outcome = start(name)
        for _ in range(rounds):
            search.round(outcome)
    with serve(tmp_path / "runs", port=0) as server, quiet_page(browser, width) as page:
        page.goto(f"{server.url}compare?search=first&search=second&search=third")
        probes = page.locator("#scores tr:has(th:text-is('best probe')) td")
        assert [each[0] for each in probes.all_inner_texts()] == ["5"] * 3
        assert page.inner_text("#scores tr:has(th:text-is('best short training')) td") == "-"
        boxes = [each.bounding_box() for each in probes.all()]
        assert len({box["x" if width == 390 else "y"] for box in boxes}) == 1
        assert_fits(page)
        shot(page, "compare")
