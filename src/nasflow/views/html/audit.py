"""The page of photos that `audit` writes."""

import os
from collections.abc import Callable
from pathlib import Path

from nasflow.data.heatmaps import Array
from nasflow.errors import InputError
from nasflow.records.outputs import Audit
from nasflow.tasks.images.shown_images import encoded, thumbnail
from nasflow.views.html.scripts import policy
from nasflow.views.html.templating import TEMPLATES

MOST_SHOWN = 60
TITLE = b"<title>Audit \xc2\xb7 nasflow</title>"


def refuse_to_replace(path: Path) -> None:
    if os.path.isfile(path):  # noqa: PTH113  # pathlib can raise an error
        with path.open("rb") as file:
            if TITLE not in file.read(2000):
                raise InputError(f"{path} is not the page of an earlier audit; give another file")


def audit_page(report: Audit, pixels_of: Callable[[str], Array]) -> str:
    return TEMPLATES.get_template("audit.html.jinja").render(
        report=report,
        likely=[each for each in report["suspects"] if each["is_likely"]],
        shown=MOST_SHOWN,
        photo=lambda name: encoded(thumbnail(pixels_of(name), 4096), "JPEG"),
        policy=policy("'none'"),
    )
