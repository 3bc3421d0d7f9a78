"""Showing a search's status, either at once or after waiting for the search to end."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import typer

from nasflow.cli.options import INTERRUPTED
from nasflow.common.wording import show
from nasflow.errors import NasflowError

if TYPE_CHECKING:
    from nasflow.engines.kubeflow.client import Kfp
    from nasflow.records.outputs import Status
    from nasflow.store.base import Store


def show_status(
    store: "Store", wait: bool, as_json: bool, kfp: "Kfp | None" = None, also: Mapping[str, Any] = {}
) -> None:
    """Print a search's status. With `wait`, follow the search to its end first, and fail unless it finishes.

    `also` holds extra keys for the JSON output.
    """
    from nasflow.searches.observe import statuses
    from nasflow.views.terminal import status as views

    reports = statuses(store, kfp)
    report = _follow_to_end(reports) if wait else next(reports)
    has_failed = wait and report["state"] != "finished"
    if as_json:
        print(json.dumps({**report, **also}, indent=2))
    elif not has_failed:
        show(views.status(report), sys.stdout)
    if has_failed:
        raise NasflowError(report["error"] or f"{store.location} is {report['state']}")


def _follow_to_end(reports: "Iterator[Status]") -> "Status":
    from nasflow.views.terminal import status as views

    shown: list[str] = []
    try:
        for report in reports:
            lines = views.progress(report) if report["state"] == "running" else []
            for line in lines:
                if line not in shown:
                    show(line, sys.stderr)
            shown = lines
    except KeyboardInterrupt:
        print("\nThe search goes on. `nasflow cancel` stops it.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    return report
