from nasflow.bench.table import Table
from nasflow.spaces.decisions import Decision
from nasflow.strategies.evolution import EvolutionSettings

SPACE = Table(columns=[Decision(str(group), 9, group) for group in range(20)], entries={})


def test_a_child_is_one_change_from_the_best_of_the_latest_successes():
    strategy = EvolutionSettings(population=2, tournament=2, warmup=5).build(SPACE, 0, 1)
    earlier = [strategy.ask(child).genotype.split("|") for child in range(5)]
    for child, score in enumerate([0.9, 0.5, 0.1, None, None]):  # the best has aged out
        strategy.tell(child, score)
    for child in range(5, 15):
        values = strategy.ask(child).genotype.split("|")
        assert sum(own != parents for own, parents in zip(values, earlier[1], strict=True)) == 1
