"""How long `surrogate` takes to propose after 10,000 results, with 100 more in flight, in CPU seconds.

python -m benchmarks.proposal_time
"""

import time
from statistics import median

from nasflow.bench.table import Table
from nasflow.common.seeding import random_stream
from nasflow.search.journal.strategy_state import pack_strategies
from nasflow.spaces.decisions import Decision, Space
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.macro.space import MacroSpace
from nasflow.strategies.base import Strategy
from nasflow.strategies.surrogate.settings import SurrogateSettings

RESULTS = 10_000
IN_FLIGHT = 100
SPACES: dict[str, Space] = {
    "genetic": GeneticSpace(),
    "macro, 26 layers": MacroSpace(depth=26),
    "30 options each": Table(columns=[Decision(str(group), 30, group) for group in range(400)], entries={}),
}


def experienced(space: Space) -> Strategy:
    """Return a strategy with a long history. Its children are random, since all are proposed before any result."""
    strategy, rng = SurrogateSettings().build(space, 0, 1), random_stream("scores")
    for child in range(RESULTS + IN_FLIGHT):
        strategy.ask(child)
    for child in range(RESULTS):
        strategy.tell(child, rng.random() if child % 5 else None)
    return strategy


def seconds_from_state(earlier: Strategy, space: Space, child: int) -> tuple[Strategy, float]:
    start, strategy = time.process_time(), SurrogateSettings().build(space, 0, 1)
    strategy.load_state(earlier.state())
    assert strategy.ask(child)
    return strategy, time.process_time() - start


if __name__ == "__main__":
    print("| space | decisions | with a new fit | otherwise | written at each step |")
    for name, space in SPACES.items():
        strategy, seconds = experienced(space), []
        for child in range(RESULTS + IN_FLIGHT, RESULTS + IN_FLIGHT + 6):
            strategy, taken = seconds_from_state(strategy, space, child)
            seconds.append(taken)
        times = f"{seconds[0]:.2f} s | {median(seconds[1:]):.2f} s"
        print(
            f"| {name} | {len(space.decisions(0))} | {times} | {len(pack_strategies([strategy]).state) / 1000:.0f} kB |"
        )
