import pytest

from nasflow.spaces.genetic import GeneticSpace
from nasflow.strategies.ga import GaSettings, roulette


def two_generations(**settings):
    """Fitness is equal but for the first individual's, which is lowest."""
    size = 40
    strategy = GaSettings(population=size, elite=0, **settings).build(GeneticSpace(), 0, 1)
    parents = [strategy.ask(child).genotype for child in range(size)]
    for child in range(size):
        assert strategy.ask(size) is None
        strategy.tell(child, 0.9 if child else 0.1)
    return parents, [strategy.ask(size + child).genotype for child in range(size)]


@pytest.mark.parametrize(
    ("fitness", "chances"),
    [
        ([0.5, 0.75, 1.25], [0, 0.25, 0.75]),
        ([0.7, 0.7], [0.5, 0.5]),
        ([None, 0.7, 0.7], [0, 0.5, 0.5]),
        ([None, 0.2, 0.7], [0, 0, 1]),
        ([None, None], [0.5, 0.5]),
    ],
)
def test_roulette_weighs_fitness_above_the_minimum(fitness, chances):
    assert roulette(fitness) == pytest.approx(chances)


def test_selection_is_with_replacement_and_drops_the_weakest():
    parents, offspring = two_generations(crossover=0, mutation=0)
    assert set(offspring) < set(parents[1:])


def test_crossover_swaps_whole_stages_between_neighbours_and_rules_out_mutation():
    _, selected = two_generations(crossover=0, mutation=0)
    _, crossed = two_generations(crossover=1, swap=0.5, mutation=1, flip=1)
    assert crossed != selected
    for start in range(0, len(crossed), 2):
        before, after = ([genotype.split("|") for genotype in side[start : start + 2]] for side in (selected, crossed))
        assert [sorted(pair) for pair in zip(*before, strict=True)] == [sorted(p) for p in zip(*after, strict=True)]


def test_mutation_flips_bits():
    _, selected = two_generations(crossover=0, mutation=0)
    _, mutated = two_generations(crossover=0, mutation=1, flip=1)
    assert mutated == [genotype.translate(str.maketrans("01", "10")) for genotype in selected]


def test_a_repeat_is_retrained_and_fitness_is_the_mean_of_all_trainings():
    strategy = GaSettings(population=8).build(GeneticSpace(nodes=[2]), 0, 1)
    scores = {"0": [], "1": []}
    for child in range(16):
        proposal = strategy.ask(child)
        assert proposal.repeat == len(scores[proposal.genotype])
        scores[proposal.genotype].append(child / 16)
        strategy.tell(child, child / 16)
    expected = [scores[individual.canonical] for individual in strategy.lineage.generation]
    assert strategy.fitness() == pytest.approx([sum(values) / len(values) for values in expected])


def test_it_can_start_from_all_zeros_and_mutates_away():
    strategy = GaSettings(start="zeros", population=20).build(GeneticSpace(nodes=[3, 5]), 0, 1)
    assert {strategy.ask(child).genotype for child in range(20)} == {"0-00|0-00-000-0000"}
    for child in range(20):
        strategy.tell(child, 0.5)
    assert len({strategy.ask(child).genotype for child in range(20, 40)}) > 5


def test_the_elite_are_the_only_parents_and_outlive_their_generation():
    strategy = GaSettings(population=12, elite=2, crossover=0, mutation=0).build(GeneticSpace(), 0, 1)
    first = [strategy.ask(child).genotype for child in range(12)]
    for child in range(12):
        strategy.tell(child, child / 12)
    for start in (12, 24):
        assert {strategy.ask(start + child).genotype for child in range(12)} == set(first[-2:])
        for child in range(12):
            strategy.tell(start + child, None)
