"""Chromium, for the tests of the report and of the server."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x onerror=alert(1)><!--"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# This finds the words that a line break has cut between two letters or digits.
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) {
    if (texts.currentNode.parentElement.closest("script, svg")) continue;
    for (const word of texts.currentNode.data.matchAll(/[A-Za-z0-9]+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    if not (program := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        stop = pytest.fail if os.environ.get("NASFLOW_REQUIRE_BROWSER") else pytest.skip
        stop("THE REPORT IS NOT TESTED IN A BROWSER: put `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def quiet_page(browser, width=1280, **options):
    """A page that must raise no error, open no dialog and log nothing but failed requests."""
    page, incidents = browser.new_page(viewport={"width": width, "height": 800}, **options), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda incident: incidents.append(str(incident)))
    yield page
    page.close()
    assert [each for each in incidents if not each.startswith("Failed to load resource")] == []


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    assert page.evaluate(BROKEN_WORDS) == []


def drawn(page, title):
    """The plot with this title, once it is on the screen and drawn."""
    plot = page.locator("figure", has=page.get_by_role("heading", name=title, exact=True)).locator("vega-plot")
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    expect(plot.locator(".marks")).to_be_visible()
    plot.evaluate("plot => plot.drawing")
    return plot


def x_range(plot):
    return plot.evaluate(
        "async plot => (await plot.drawing, (await plot.embedded.view.runAsync()).scale('x').domain())"
    )


def wheel_over(plot):
    """Zoom in as a user does."""
    plot.hover()
    plot.page.keyboard.down("Control")
    before = x_range(plot)
    plot.page.mouse.wheel(0, -400)
    plot.page.keyboard.up("Control")
    for _ in range(100):
        if (after := x_range(plot)) != before:
            return after
        plot.page.wait_for_timeout(50)
    raise AssertionError("the plot did not zoom")


def column(page, number):
    return page.locator(f"#trials tbody td:nth-child({number})").all_inner_texts()
