"""The Jinja environment of the HTML pages, and the formats that their templates share."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nasflow.common.wording import counted
from nasflow.views.terminal.status import latency

MAX_TABLE_ROWS = 30  # This limit applies to every table except the table of trials.


def duration(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.1f} h" if hours >= 1 else f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s"


def breakable(text: object) -> Markup:
    """Escape a genotype or a name, and allow a line to break after each of its separators."""
    return Markup("<wbr>").join(re.split(r"(?<=[|,;@/_])", str(text)))


TEMPLATES = Environment(
    loader=PackageLoader("nasflow.views.html"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.globals |= {"most": MAX_TABLE_ROWS, "duration": duration, "counted": counted, "latency": latency}
TEMPLATES.filters["breakable"] = breakable
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
