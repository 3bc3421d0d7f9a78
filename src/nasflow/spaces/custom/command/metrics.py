"""Reading the file of JSON lines in which a command reports its metrics."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from nasflow.records.curve import CurvePoint
from nasflow.spaces.choices.choice import is_number
from nasflow.spaces.custom.command.masking import masked

VARIABLE = "NASFLOW_METRICS"
RESUMED = b'{"nasflow": "resumed"}\n'  # nasflow appends this line before it starts an interrupted command again.
MAX_BYTES = 2**26
MAX_METRICS = 100  # A result keeps this many named metrics.
MAX_REPORTS = 100_000
MAX_EPOCH = 2**32 - 1
LOSS_NAMES = ("train_loss", "loss")  # The first of these that a command reports is drawn as its training loss.


class TrialError(Exception):
    """The command's trial has failed. The message says why."""


class Report(NamedTuple):
    """One report of the score, with the latest value of every metric at that time."""

    epoch: float
    metrics: dict[str, float]


class MetricsFile:
    """The reports in a metrics file, which are read while the command is still writing it."""

    def __init__(self, path: Path, score_name: str) -> None:
        self.path, self.score_name = path, score_name
        self._start_over()

    def _start_over(self) -> None:
        self.reports: list[Report] = []
        self.latest: dict[str, float] = {}
        self.offset = self.lines = 0
        self.last_line, self.is_resuming = b"", False

    def read(self, has_ended: bool = False) -> None:
        """Take in the whole lines that are new or, once the command has ended, all that is left."""
        try:
            if not self.path.is_file():
                return
            if self.path.stat().st_size > MAX_BYTES:
                raise TrialError(f"{VARIABLE} is over the limit of {MAX_BYTES // 2**20} MiB; report less often")
            with self.path.open("rb") as file:
                file.seek(self.offset - len(self.last_line))
                if file.read(len(self.last_line)) != self.last_line:  # The command has rewritten the file.
                    self._start_over()
                    file.seek(0)
                for line in file:
                    if has_ended or line.endswith(b"\n"):
                        self._take(line)
        except OSError as error:
            raise TrialError(f"cannot read {VARIABLE}: {error.strerror}") from error

    def point(self, report: Report) -> CurvePoint:
        losses = (report.metrics[name] for name in LOSS_NAMES if name in report.metrics and name != self.score_name)
        return CurvePoint(min(MAX_EPOCH, math.ceil(report.epoch)), next(losses, None), report.metrics[self.score_name])

    def _take(self, line: bytes) -> None:
        place = f"line {self.lines + 1} of {VARIABLE}"
        try:
            values = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            raise TrialError(f"{place} is not a whole JSON object: {_quoted(line.decode(errors='replace'))}")
        epoch = values.pop("epoch", None)
        if self.score_name in values:
            if not _is_finite(score := values[self.score_name]):
                raise TrialError(f"{self.score_name} is {_quoted(score)} on {place}, not a finite number")
            if epoch is not None and not (_is_finite(epoch) and 0 <= epoch <= MAX_EPOCH):
                raise TrialError(f"epoch is {_quoted(epoch)} on {place}, not a number from 0")
        self.is_resuming |= line == RESUMED
        self._record(values, epoch)
        self.offset, self.lines, self.last_line = self.offset + len(line), self.lines + 1, line

    def _record(self, values: dict[str, Any], epoch: float | None) -> None:
        for name, value in values.items():
            has_room = name in self.latest or len(self.latest) < MAX_METRICS or name == self.score_name
            if _is_finite(value) and has_room and name.isprintable() and len(name) <= 100:
                self.latest[name] = float(value)
            else:  # An earlier value must not pass for the latest.
                self.latest.pop(name, None)
        if self.score_name not in values:
            return
        if epoch is None:
            epoch = self.reports[-1].epoch + 1 if self.reports else 1
        # A command that resumes may repeat epochs. Its new reports replace the old.
        while self.is_resuming and self.reports and self.reports[-1].epoch >= epoch:
            self.reports.pop()
        self.is_resuming = False
        if len(self.reports) == MAX_REPORTS:
            raise TrialError(f"{self.score_name} is reported over {MAX_REPORTS:,} times; report it once an epoch")
        self.reports.append(Report(epoch, dict(self.latest)))


def _quoted(value: object) -> str:
    """Quote a value briefly. Secrets are masked first, since a shortened secret could not be found."""
    return masked(repr(value))[:100]


def _is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) < 1e150
