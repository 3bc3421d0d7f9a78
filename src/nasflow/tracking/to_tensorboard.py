"""A search in TensorBoard's event files: a folder for the search, and in it a folder for each trial.

Each file is written whole and never changed, so its name shows that it was sent, and it can be written to S3.
"""

from collections import defaultdict
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from textwrap import indent
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from nasflow.store import open_store
from nasflow.tracking.runs import SearchRun, TrialRun

EVENTS = "events.out.tfevents.nasflow."
CARDS = ("model.json", "nasflow-trial.json")


class TensorBoardTracker:
    """The tracker that writes event files to a folder or to S3."""

    def __init__(self, folder: str, search: SearchRun) -> None:
        self.store, self.folder = open_store(folder), f"{search.name}-{search.id}"
        self.files: dict[str, set[str]] = defaultdict(set)  # This maps a run's name to the keys of its event files.
        for key in self.store.keys(self.folder):
            if (parts := key.split("/"))[-1].startswith(EVENTS):
                self.files[parts[-2]].add(key)

    def send(self, run: TrialRun) -> None:
        key = self._key(run)
        for other in [each for each in self.files[run.name] if not each.startswith(key)]:
            self.store.delete(other)
            self.files[run.name].remove(other)
        if key in self.files[run.name]:
            return
        params = {name: each if isinstance(each, int | float) else str(each) for name, each in run.params.items()}
        summaries = [
            hparams_pb(params, trial_id=f"{self.folder}/{run.name}", start_time_secs=run.started),
            _text("trial", "\n".join(f"{name}: {value}" for name, value in (run.params | run.tags).items())),
            *(_scalar(name, value) for name, value in run.scores.items()),
        ]
        events = [
            Event(wall_time=at, step=step, summary=_scalar(name, value)) for name, step, value, at in run.points()
        ]
        self._write(run, key, [*(Event(wall_time=run.ended, summary=summary) for summary in summaries), *events])

    def has_model(self, run: TrialRun) -> bool:
        return f"{self._key(run)}.model" in self.files[run.name]

    def send_model(self, run: TrialRun, folder: Path) -> None:
        """Send the export's card and its graph. TensorBoard has no place for weights."""
        card = next(path for name in reversed(CARDS) if (path := folder / name).is_file())
        events = [Event(wall_time=run.ended, summary=_text("model", card.read_text(encoding="utf-8")))]
        if card.name == CARDS[0]:
            events.append(Event(wall_time=run.ended, graph_def=_graph(folder / "model.onnx")))
        self._write(run, f"{self._key(run)}.model", events)

    def set_outcome(self, state: str, winner: TrialRun | None) -> None:
        """Do nothing, since TensorBoard's runs have no state."""

    def _key(self, run: TrialRun) -> str:
        return f"{self.folder}/{run.name}/{EVENTS}{run.version}"

    def _write(self, run: TrialRun, key: str, events: Iterable[Any]) -> None:
        writer = RecordWriter(content := BytesIO())
        for event in [Event(wall_time=run.started, file_version="brain.Event:2"), *events]:
            writer.write(event.SerializeToString())
        self.store.put(key, content.getvalue())
        self.files[run.name].add(key)


def _scalar(name: str, value: float) -> Any:
    return Summary(value=[Summary.Value(tag=name, simple_value=value)])


def _text(name: str, text: str) -> Any:
    return text_pb(name, indent(text, "    "))  # TensorBoard reads Markdown, in which an indented block stays as it is.


def _graph(path: Path) -> bytes:
    """Convert an ONNX file's operations, without its weights, to TensorBoard's form of a graph."""
    import onnx

    source, graph = onnx.load(path).graph, GraphDef()
    makers = {each.name: each.name for each in source.input}
    for name in makers:
        graph.node.add(name=name, op="Input")
    for node in source.node:
        graph.node.add(
            name=node.output[0], op=node.op_type, input=[makers[each] for each in node.input if each in makers]
        )
        makers |= dict.fromkeys(filter(None, node.output), node.output[0])
    return bytes(graph.SerializeToString())
