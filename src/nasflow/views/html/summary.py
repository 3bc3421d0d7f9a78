"""A short HTML summary of a search, for a notebook."""

from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest
from nasflow.search.status import search_status
from nasflow.views.html.templating import TEMPLATES


def summary_html(manifest: Manifest, journal: Journal) -> str:
    """Return a table of the search's state and scores. It has no script or style sheet, and takes the page's theme."""
    template = TEMPLATES.get_template("summary.html.jinja")
    return template.render(status=search_status(manifest, journal), metric=manifest.metric, task=manifest.task)
