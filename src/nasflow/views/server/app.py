"""The pages of the server. Every link is relative, so that the pages also work below a proxy's path."""

import logging
from collections.abc import Collection
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from flask import Flask, Response, redirect, request
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.exceptions import HTTPException

from nasflow.errors import InputError, NasflowError
from nasflow.search.selection.standings import score_kind
from nasflow.search.transcripts import trial_transcript
from nasflow.spaces.choices.text import value_text
from nasflow.views.html.figures import curve_figures
from nasflow.views.html.page import page_values
from nasflow.views.html.plots import COLOURS
from nasflow.views.html.scripts import policy, report_script
from nasflow.views.html.templating import TEMPLATES
from nasflow.views.server.comparison import compared_figures, compared_specs, side_of
from nasflow.views.server.hosts import host_name
from nasflow.views.server.watching import NotFoundError, Watcher
from nasflow.views.terminal.status import epoch

log = logging.getLogger(__name__)

PAGES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("nasflow.views.server"), PackageLoader("nasflow.views.html")])
)
VERSION_HEADER = "Nasflow-Results"  # live.js sends the version of the results that the page already shows.
HEADERS = {
    "Content-Security-Policy": policy("'self'") + "; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def create_app(watcher: Watcher, hosts: Collection[str]) -> Flask:
    """Return the application. It answers only requests whose Host header names one of `hosts`."""
    app, pages = Flask(__name__, static_folder=None), Pages(watcher)
    for view in (pages.search, pages.trial, pages.compare):
        app.get(f"/{view.__name__}")(view)
    app.get("/")(pages.searches)
    app.get("/search/<name>")(lambda name: redirect(f"../search?name={_quoted(name)}"))
    app.get("/page.js")(pages.script)
    app.register_error_handler(Exception, pages.problem)

    @app.before_request
    def refuse_foreign_hosts() -> Response | None:
        # A web site can point a name of its own at this address, and its scripts could then read every page.
        if host_name(request.headers.get("Host", "")) in hosts:
            return None
        advice = "nasflow ui does not answer to this host name; start it with --allow-host NAME\n"
        return Response(advice, 403, mimetype="text/plain")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


class Pages:
    """The views of one store."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.code = report_script() + (files("nasflow.views.server") / "templates/live.js").read_text("utf-8")

    def searches(self) -> Response:
        return self._render("searches", rows=self.watcher.listing())

    def search(self) -> Response:
        with self.watcher.reading(name := request.args.get("name", "")) as search:
            link, is_shown = f"trial?search={_quoted(name)}&id=", request.headers.get(VERSION_HEADER) == search.version
            # A copy of a search keeps the original's name in its spec, so the page takes the folder's name.
            values = page_values(search.manifest, search.journal, search.status | {"name": name})
            results = None if is_shown else search.results(link)
            return self._render("page", **values, link=link, results=results, version=search.version, made=None)

    def trial(self) -> Response:
        with self.watcher.reading(name := request.args.get("search", "")) as search:
            ledger, metric, id = search.journal.ledger, search.manifest.metric, request.args.get("id", -1, int)
            if id not in range(len(ledger.trials)):
                raise NotFoundError(f"the search {name!r} has no trial {request.args.get('id', '')[:20]!r}")
            trial, result = ledger.trials[id], ledger.results.get(id)
            transcript = trial_transcript(search.journal.store, ledger, id if trial.reuses is None else trial.reuses)
            unfinished = "running" if search.status["state"] == "running" else "pending"
            kind, space = score_kind(search.manifest, ledger, trial), search.manifest.spec.space
            used = {key: value for key, value in trial.training.items() if key not in space.unused_keys}
            return self._render(
                "trial",
                kind=kind,
                name=name,
                trial=trial,
                result=result,
                state=result.state if result else unfinished,
                metric=metric,
                transcript=transcript,
                settings=trial.choices | ({} if space.is_command or kind == "probe" else used),
                figures=curve_figures("Learning curve", [("", transcript.curve, COLOURS[0])], metric),
            )

    def compare(self) -> Response:
        if not 2 <= len(names := list(dict.fromkeys(request.args.getlist("search")))) <= len(COLOURS):
            raise InputError(f"tick from 2 to {len(COLOURS)} searches in the list to compare them")
        sides = []
        for name, colour in zip(names, COLOURS, strict=False):
            with self.watcher.reading(name) as search:
                sides.append(side_of(name, colour, search))
        return self._render("compare", sides=sides, figures=compared_figures(sides), specs=compared_specs(sides))

    def script(self) -> Response:
        response = Response(self.code, mimetype="text/javascript", headers={"Cache-Control": "no-cache"})
        response.add_etag()
        response.make_conditional(request)
        return response

    def problem(self, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            code, message = error.code or 500, error.name
        elif isinstance(error, NasflowError):
            code = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 503
            message = str(error)
        else:
            log.error("cannot show %r", request.full_path, exc_info=error)
            code, message = 500, f"nasflow cannot show this page ({type(error).__name__}); the server's log says why"
        response = self._render("problem", message=message)
        response.status_code = code
        return response

    def _render(self, page: str, **values: Any) -> Response:
        html = PAGES.get_template(f"{page}.html.jinja").render(
            values | {"quoted": _quoted, "epoch": epoch, "value_text": value_text},
            layout="live.html.jinja",
            root="../" * (request.path.count("/") - 1) or "./",
            location=self.watcher.store.location,
        )
        return Response(html.encode(errors="replace"), mimetype="text/html")


def _quoted(name: str) -> str:
    return quote(name, safe="", errors="replace")
