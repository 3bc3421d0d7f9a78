"""How long does `nasflow ui` take to open 12,800 trials in Chromium? The search is simulated, but of the real size.

python -m benchmarks.page_load STORE      # a folder or an S3 prefix; the search is made there unless it exists
"""

import shutil
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from benchmarks.resume import CHILDREN, EPOCHS, NASFLOW, RUNS, simulated
from nasflow.search.manifest import MANIFEST
from nasflow.search.setup.start import search_store
from nasflow.store.base import in_parallel

NAME = "simulated"
SPEC: dict[str, object] = {
    "name": NAME,
    "data": {"source": "digits"},
    "space": {"kind": "macro"},
    "strategies": ["random"],
    "budget": {"children": CHILDREN, "parallel": 800, "mode": "async"},
    "training": {"epochs": EPOCHS, "best_of_last": 5},
}


def store_search(location: str) -> None:
    if (store := search_store(location, NAME)).get(MANIFEST) is None:
        source = simulated(SPEC)
        # The journal holds the results of the trials that have ended, so their own objects are never read.
        in_parallel(lambda key: store.put(key, source.get(key) or b""), {*source.keys("")} - {*source.keys("trials")})


@contextmanager
def serving(store: str) -> Iterator[str]:
    """Start `nasflow ui`, and yield its address as soon as it prints it."""
    with subprocess.Popen([*NASFLOW, "ui", store, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield next(word for word in server.stdout.readline().split() if word.startswith("http://"))
        finally:
            server.terminate()


def seconds_to_open(browser: Browser, url: str, width: int) -> float:
    """Time a page with an empty cache, until the table of trials is filled and the first plot is drawn."""
    with browser.new_context(viewport={"width": width, "height": 900}) as context:
        page, started = context.new_page(), time.perf_counter()
        page.goto(f"{url}search?name={NAME}")
        page.locator("#range", has_text=f"of {CHILDREN:,}").wait_for()
        page.locator("vega-plot").first.evaluate("plot => plot.scrollIntoView()")
        page.locator("vega-plot .marks").first.wait_for()
        return time.perf_counter() - started


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("store")
    location = parser.parse_args().store
    store_search(location)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for width in (1280, 390):
            starting, first, again = [], [], []
            for _ in range(RUNS):
                started = time.perf_counter()
                with serving(location) as url:
                    starting.append(time.perf_counter() - started)
                    first.append(seconds_to_open(browser, url, width))
                    again.append(seconds_to_open(browser, url, width))
            print(
                f"{width} pixels, median of {RUNS}: the server starts in {median(starting):.2f} s, "
                f"the first visit takes {median(first):.2f} s and the next {median(again):.2f} s"
            )


if __name__ == "__main__":
    main()
