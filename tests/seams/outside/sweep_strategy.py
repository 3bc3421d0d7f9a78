"""A strategy that takes each decision's options in turn."""

from nasflow.strategies.base import Proposal, Strategy, StrategySettings


class SweepSettings(StrategySettings):
    start: int = 0

    def build(self, space, seed, parallel, asynchronous=False):
        return Sweep(space, self.start)


class Sweep(Strategy):
    def __init__(self, space, start):
        self.space, self.start = space, start

    def ask(self, child):
        values = [(self.start + child) % decision.options for decision in self.space.decisions(child)]
        return Proposal(self.space.decode(values))
