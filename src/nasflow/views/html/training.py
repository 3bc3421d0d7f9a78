"""The report's section on the trials that are in training now."""

from itertools import cycle
from typing import NamedTuple

from nasflow.records.trial import Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.tickets import Ticket
from nasflow.search.manifest import Manifest
from nasflow.search.transcripts import Transcript, attempt_transcript, in_flight
from nasflow.store.base import in_parallel
from nasflow.views.html.figures import curve_figures
from nasflow.views.html.plots import COLOURS, Figure

MAX_SHOWN = 14  # Each trial that is shown costs a request or two to the store at every refresh.


class InTraining(NamedTuple):
    """The number of trials in flight, and the transcripts, colours and curves of the earliest of them."""

    total: int
    rows: list[tuple[Trial, Transcript, str]]
    figures: list[Figure]


def in_training(manifest: Manifest, journal: Journal) -> InTraining:
    """Read what the workers have published about the trials in flight."""
    tickets, trials = in_flight(journal.ledger), journal.ledger.trials
    shown = tickets[:MAX_SHOWN]
    read = in_parallel(lambda text: attempt_transcript(journal.store, Ticket.parse(text)), [*map(str, shown)])
    rows = [(trials[each.id], read[str(each)], colour) for each, colour in zip(shown, cycle(COLOURS))]
    curves = [(f"trial {trial.id}", transcript.curve, colour) for trial, transcript, colour in rows]
    return InTraining(len(tickets), rows, curve_figures("In training", curves, manifest.metric))
