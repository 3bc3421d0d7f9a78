"""What `surrogate` and `evolution` have in common."""

import json
from itertools import product

import numpy as np
import pytest

from nasflow.bench.table import Table
from nasflow.search.journal.strategy_state import pack_strategies, restore_strategies
from nasflow.spaces.decisions import Decision
from nasflow.spaces.genetic import GeneticSpace
from nasflow.store.memory import MemoryStore
from nasflow.strategies import history
from nasflow.strategies.evolution import EvolutionSettings
from nasflow.strategies.surrogate.settings import SurrogateSettings

pytestmark = pytest.mark.parametrize("settings", [SurrogateSettings(), EvolutionSettings()], ids=lambda s: s.kind)

SPACE = Table(columns=[Decision(str(group), 4, group) for group in range(12)], entries={})


def course(settings, score, children):
    strategy, rows = settings.build(SPACE, 0, 1), []
    for child in range(children):
        rows.append([int(value) for value in strategy.ask(child).genotype.split("|")])
        strategy.tell(child, score(rows[-1]))
    return rows


def twos(values):
    return values.count(2)


@pytest.mark.parametrize("tries", [history.RANDOM_TRIES, 0])
def test_it_proposes_each_network_once_and_then_runs_out(settings, tries, monkeypatch):
    monkeypatch.setattr(history, "RANDOM_TRIES", tries)
    space = GeneticSpace(nodes=[4])
    networks = {space.canonical(space.decode(bits)) for bits in product((0, 1), repeat=6)}
    strategy, proposed = settings.build(space, 0, 3), []
    while proposal := strategy.ask(len(proposed)):
        proposed.append(space.canonical(proposal.genotype))
        if len(proposed) > 3:
            strategy.tell(len(proposed) - 4, proposed[-4].count("1"))
    assert sorted(proposed) == sorted(networks)


def test_only_the_order_of_the_scores_matters(settings):
    assert course(settings, twos, 16) == course(settings, lambda values: 1e-9 * 2 ** twos(values) - 1, 16)


def test_it_climbs_and_keeps_clear_of_failures(settings):
    """Three quarters of the space fail, and one child in 360 has 8 twos or more."""
    rows = course(settings, lambda values: twos(values) if values[0] < 2 and values[1] < 2 else None, 90)
    working = [values for values in rows[45:] if values[0] < 2 and values[1] < 2]
    assert len(working) > 30
    assert max(map(twos, working)) >= 8


def test_parts_never_change_and_the_search_resumes_from_them(settings, monkeypatch):
    monkeypatch.setattr(history, "PART_BYTES", 32)
    whole, resumed, store = settings.build(SPACE, 0, 4), settings.build(SPACE, 0, 4), MemoryStore()
    for child in range(28):
        assert resumed.ask(child) == whole.ask(child)
        for strategy in (whole, resumed) if child % 4 == 3 else ():
            for told in (child, child - 2, child - 1, child - 7)[: 3 + (child > 3)]:  # a straggler in every four
                strategy.tell(told, None if told % 5 == 0 else np.sin(told))
        packed = pack_strategies([resumed])
        store.put("state", packed.state)
        for name, content in packed.parts.items():
            assert store.get(name) in (None, content())
            store.put(name, content())
        resumed = settings.build(SPACE, 0, 4)
        restore_strategies([resumed], store, "state", {name: name for name in packed.parts})
    assert any("scores" in name for name in packed.parts)
    assert json.dumps(resumed.state().values) == json.dumps(whole.state().values)
