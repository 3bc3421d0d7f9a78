"""The command that compares strategies on a table of results."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nasflow.bench.plot import regret_plot
from nasflow.bench.regret import Regret, measure
from nasflow.bench.table import read_table
from nasflow.cli import views
from nasflow.cli.options import JsonOption
from nasflow.errors import InputError
from nasflow.specfile import parse_yaml, validate_spec

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True})  # the rest of `--strategy a b`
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
        str | None, typer.Option(metavar="GLOB", help="Single trainings' scores: a child gets one.")
    ] = None,
    seconds: Annotated[str | None, typer.Option(metavar="COLUMN", help="Training times: no rounds, a clock.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw regret against children.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare strategies on a table of results, with no training."""
    if seeds < 1 or first_seed < 0:
        raise InputError(f"--seeds must be 1 or more and --first-seed 0 or more, not {seeds} and {first_seed}")
    if plot and (plot.suffix.lower() != ".svg" or not os.path.isdir(plot.parent)):  # noqa: PTH112
        raise InputError(f"cannot draw {str(plot)!r}; give --plot a name that ends in .svg, in a folder that exists")
    listed = [parse_yaml(os.fsencode(text), "--strategy") for text in dict.fromkeys([*strategy, *context.args])]
    limits = {"children": budget, "parallel": parallel, "mode": "async" if seconds else "rounds"}
    spec = validate_spec({"name": "bench", "data": {"source": "table"}, "strategies": listed, "budget": limits})
    table = read_table(path, decisions, score, noisy, seconds)
    if len(table.entries) < table.combinations:  # a misspelt option shows here
        options = " x ".join(str(decision.options) for decision in table.columns)
        typer.echo(f"note: {path} scores {len(table.entries):,} of {options} combinations; the rest fail", err=True)
    results = {s.label: measure(table, s, spec.budget, range(first_seed, first_seed + seeds)) for s in spec.strategies}
    if as_json:
        common = {"budget": budget, "seeds": seeds, "parallel": parallel, "best": table.best}
        untimed = {} if seconds else {"seconds_mean": None}
        print(json.dumps([{"strategy": name} | asdict(each) | common | untimed for name, each in results.items()]))
    else:
        print(f"{path}: {len(table.entries):,} architectures, {len(table.columns)} decisions, best {table.best:g}\n")
        print(_summary(results, timed=bool(seconds)))
    if plot:
        try:
            plot.write_text(regret_plot(results, f"{score} below the table's best"), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {str(plot)!r}: {error.strerror}; give --plot another file") from None


def _summary(results: dict[str, Regret], timed: bool) -> str:
    rows = [
        [name, f"{each.regret_mean:.4g}", f"{each.regret_stderr:.2g}", f"{each.found_best:.0%}"]
        + [f"{each.children_mean:g}", f"{each.failed_mean:g}"]
        + [f"{each.seconds_mean:,.0f}"] * timed
        for name, each in results.items()
    ]
    header = ["strategy", "regret", "standard error", "found the best", "children", "failed"]
    return views.table(header + ["seconds"] * timed, rows)
