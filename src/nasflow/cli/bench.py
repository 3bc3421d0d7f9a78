"""The command that compares strategies on a table of results."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from nasflow.cli.options import JsonOption
from nasflow.errors import InputError

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True})  # Extra arguments allow `--strategy a b`.
def bench(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="TABLE.csv", help="A row for each architecture.")],
    decisions: Annotated[list[str], typer.Option(metavar="GLOB", help="The decisions' columns, such as 'edge_*'.")],
    score: Annotated[str, typer.Option(metavar="COLUMN", help="The column to maximise.")],
    strategy: Annotated[list[str], typer.Option(metavar="S...", help="Kinds, or '{kind: ga, population: 20}'.")],
    budget: Annotated[int, typer.Option(metavar="N", help="Children in each search.")] = 50,
    seeds: Annotated[int, typer.Option(metavar="N", help="Searches for each strategy.")] = 20,
    first_seed: Annotated[int, typer.Option(metavar="N", help="The seed of the first search.")] = 0,
    parallel: Annotated[int, typer.Option(metavar="N", help="Children in flight.")] = 1,
    noisy: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Columns of single runs' scores; each child draws one.")
    ] = None,
    seconds: Annotated[str | None, typer.Option(metavar="COLUMN", help="Training times; simulates async mode.")] = None,
    cost: Annotated[str | None, typer.Option(metavar="COLUMN", help="A cost to trade against the score.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw regret against children.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare strategies on a table of results, with no training."""
    from nasflow.bench.plot import regret_plot
    from nasflow.bench.regret import compared, contestants
    from nasflow.bench.table import read_table
    from nasflow.common.files import write_whole
    from nasflow.spec.loading import parse_yaml
    from nasflow.views.terminal import status as views

    if plot and (plot.suffix.lower() != ".svg" or not os.path.isdir(plot.parent)):  # noqa: PTH112
        raise InputError(f"cannot draw {str(plot)!r}; give --plot a name that ends in .svg, in a folder that exists")
    listed = [parse_yaml(os.fsencode(text), "--strategy") for text in dict.fromkeys([*strategy, *context.args])]
    spec, numbers = contestants(listed, budget, parallel, bool(seconds), first_seed, seeds)
    table = read_table(path, decisions, score, noisy, seconds, cost)
    if len(table.entries) < table.combinations:  # The note helps the user spot a misspelt value in the table.
        options = " x ".join(str(decision.options) for decision in table.columns)
        typer.echo(f"note: {path} scores {len(table.entries):,} of {options} combinations; the rest fail", err=True)
    results = compared(table, spec, numbers)
    if as_json:
        print(json.dumps(results))
    else:
        print(f"{path}: {len(table.entries):,} architectures, {len(table.columns)} decisions, best {table.best:g}\n")
        print(views.bench(results))
    if plot:
        try:
            write_whole(plot, regret_plot(results, f"{score} below the table's best").encode())
        except OSError as error:
            raise InputError(f"cannot write {str(plot)!r}: {error.strerror}; give --plot another file") from None
