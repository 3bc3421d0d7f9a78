"""Showing a search's progress: a line for each trial and, on a terminal, a live bar below the lines."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from nasflow.common.wording import show, wrapped
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Accepted, Issued, Reopened
from nasflow.search.manifest import Manifest
from nasflow.search.status import planned_trials
from nasflow.views.terminal import status as views


class TimeLeft:
    """An estimator of the time that a search has left.

    Work is counted in training examples, because the final training is often larger than all the children together.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.spec = manifest.spec
        self.train_size = 0 if self.spec.space.is_command else manifest.task.counts["train"]  # 0 gives no estimate.
        self.started: float | None = None
        self.examples_processed = 0
        self.final_examples_processed = 0

    def epoch(self, trial: Trial) -> None:
        """Count one finished epoch of a trial."""
        if self.started is None:  # Timing starts after the first epoch, to leave out the workers' start-up.
            self.started = time.monotonic()
        else:
            self.examples_processed += self._examples_per_epoch(trial.training["limit"])
        if trial.is_final:
            self.final_examples_processed += self._examples_per_epoch(trial.training["limit"])

    def seconds(self, trials_left: int) -> float | None:
        """Return the estimated seconds left, or None until the training rate is known."""
        if not trials_left:
            return 0
        if self.started is None or not self.examples_processed:
            return None
        child = self.spec.child_training
        final = self.spec.final_training(child)
        work = (trials_left - 1) * child.epochs * self._examples_per_epoch(child.limit)
        work += max(0, final.epochs * self._examples_per_epoch(final.limit) - self.final_examples_processed)
        return work * (time.monotonic() - self.started) / self.examples_processed

    def _examples_per_epoch(self, limit: int | None) -> int:
        return min(self.train_size, limit or self.train_size)


class Display:
    """An observer that prints a search's progress to standard error."""

    def __init__(self, manifest: Manifest, journal: Journal, bar: Progress) -> None:
        self.manifest = manifest
        self.journal = journal
        self.ledger = journal.ledger
        self.bar = bar
        self.task = bar.add_task("starting", total=None)
        self.time_left = TimeLeft(manifest)
        self.planned = planned_trials(manifest, self.ledger)
        self.stage = ""
        self.done = len(self.ledger.results)
        self.metric = manifest.metric
        # Only the children share one kind of training, so only their scores can be compared.
        self.best = self.metric.best(self.ledger.score(trial) for trial in self.ledger.trials if trial.is_child)
        self.say(views.heading(manifest, journal))
        if manifest.spec.is_timed and not self.ledger.trials:
            self.say("timing a few networks, to predict the latency of the others")

    def stepped(self) -> None:
        if not self.ledger.trials:
            return
        if self.ledger.trials[-1].stage != self.stage or self.ledger.ending or self.manifest.spec.budget.hours:
            self.stage = self.ledger.trials[-1].stage
            self.planned = planned_trials(self.manifest, self.ledger)
        for event in self.journal.last_committed:
            if isinstance(event, Accepted):
                self._finished(self.ledger.trials[event.id], event.result)
            elif isinstance(event, Reopened):
                self.done -= len(event.ids)
                cause = "as they failed with the machine or lost their weights"
                self.say(f"these trials are tried again, {cause}: {', '.join(map(str, event.ids))}")
            elif isinstance(event, Issued) and event.trial.id == self.ledger.checking:
                self.say(f"trial {event.trial.id} is run again, to see whether the machine is why the last ones failed")

    def epoch(self, trial: Trial, point: CurvePoint) -> None:
        self.time_left.epoch(trial)
        summary = self._refresh()
        if trial.is_final:
            self.say(f"{trial.strategy} training, {views.epoch(point, self.metric)}", summary)

    def _finished(self, trial: Trial, result: Result) -> None:
        self.done += 1
        self.best = self.metric.best([self.best, self.ledger.score(trial) if trial.is_child else None])
        outcome = views.outcome(result, self.metric) if trial.reuses is None else f"as trial {trial.reuses}"
        latency = f" ({views.latency(trial.latency_ms)})" if trial.latency_ms else ""
        self.say(f"trial {trial.id} {trial.strategy} {trial.genotype}{latency}: {outcome}", self._refresh())

    def lost(self, trial: Trial, reason: str) -> None:
        self.say(f"trial {trial.id} is tried again: {reason}")

    def say(self, line: str, summary: str = "") -> None:
        """Print a line above the bar. If there is no bar, append `summary` to the line."""
        if self.bar.disable:
            show(f"{line} [{summary}]" if summary else line, sys.stderr)
        else:
            self.bar.console.out(wrapped(line, self.bar.console.file), highlight=False)

    def _refresh(self) -> str:
        """Update the progress bar, and return its summary text."""
        seconds = self.time_left.seconds(max(0, self.planned - self.done))
        left = "" if seconds is None else f", {views.clock(seconds)} left"
        best = "" if self.best is None else f", best child {self.metric.show(self.best)}"
        summary = f"{self.done}/{self.planned} done{best}{left}"
        self.bar.update(self.task, description=summary, completed=self.done, total=self.planned)
        return summary


@contextmanager
def progress_display(manifest: Manifest, journal: Journal) -> Iterator[Display]:
    """Open a progress display, with a live bar if standard error is an interactive terminal."""
    console = Console(stderr=True)
    columns = (TimeElapsedColumn(), BarColumn(bar_width=24), TextColumn("{task.description}"))
    live = sys.stderr.isatty() and console.is_interactive
    with Progress(*columns, console=console, transient=True, disable=not live, refresh_per_second=4) as bar:
        yield Display(manifest, journal, bar)
