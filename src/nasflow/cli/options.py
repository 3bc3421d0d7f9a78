"""The arguments and options that several commands share."""

import os
from typing import Annotated

import typer

from nasflow.cluster import CONTEXT_VARIABLE

INTERRUPTED = 130  # the exit code after Ctrl-C: 128 + SIGINT


def _use_kubeconfig(path: str | None) -> str | None:
    if path:
        os.environ["KUBECONFIG"] = path
    return path


def _use_context(name: str | None) -> str | None:
    if name:
        os.environ[CONTEXT_VARIABLE] = name
    return name


SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A YAML file, a preset's name such as demo, or your data.")
]
SearchArgument = Annotated[str, typer.Argument(metavar="SEARCH", help="STORE/NAME, such as runs/demo.")]
SetOption = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the spec.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")]
WaitOption = Annotated[bool, typer.Option("--wait", help="Follow the search to its end; exit 1 unless it finishes.")]

# These two options set environment variables, which all code that opens a k8s:// store reads.
KubeconfigOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", callback=_use_kubeconfig, help="The kubeconfig file to use; it overrides KUBECONFIG."),
]
ContextOption = Annotated[
    str | None, typer.Option(metavar="NAME", callback=_use_context, help="The kubeconfig's context to use.")
]
