"""The command line of an export's predict.py, which both kinds of model share."""

import json
from argparse import ArgumentParser
from collections.abc import Callable

from nasflow.errors import NasflowError


def run_as_script(predict: Callable[[list[str]], object], description: str | None) -> None:
    """Print the predictions for the command line's files, as `nasflow predict --json` does."""
    parser = ArgumentParser(description=description)
    parser.add_argument("files", nargs="+", metavar="FILE")
    try:
        print(json.dumps(predict(parser.parse_args().files), indent=2))
    except NasflowError as error:
        parser.exit(error.exit_code, f"error: {error}\n")
