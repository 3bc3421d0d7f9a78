"""Opening an export's ONNX file, and the command line of its predict.py. Both kinds of model share these."""

import json
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nasflow.common.devices import thread_count
from nasflow.errors import InputError, NasflowError
from nasflow.records.cards import CARD_FILE, ONNX_FILE
from nasflow.runtimes.onnx_runtime import onnx_session
from nasflow.search.trained.export_digests import checked_card, checked_file, incomplete


def open_export(folder: Path) -> tuple[dict[str, Any], Any]:
    """Return the contents of an export's model.json, and a session of its ONNX file."""
    card = checked_card(folder)
    model = checked_file(folder, ONNX_FILE, card.get("sha256"))
    try:
        session = onnx_session(model, thread_count())
    except InputError as error:
        raise incomplete(folder, error) from error
    if session.get_outputs()[0].shape[1:] != [len(card["classes"])]:
        raise InputError(f"the classes in {folder / CARD_FILE} do not match {ONNX_FILE}; export it again")
    return card, session


def run_as_script(predict: Callable[[list[str]], object], description: str | None) -> None:
    """Print the predictions for the command line's files, as `nasflow predict --json` does."""
    parser = ArgumentParser(description=description)
    parser.add_argument("files", nargs="+", metavar="FILE")
    try:
        print(json.dumps(predict(parser.parse_args().files), indent=2))
    except NasflowError as error:
        parser.exit(error.exit_code, f"error: {error}\n")
