"""The controller step: read new results, update the strategies, write the next trials."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from nasflow.curve import Curve
from nasflow.search import checkpoint
from nasflow.search.conclusion import Order, conclusion, every_child_failed
from nasflow.search.halving import Halving
from nasflow.search.journal import Journal
from nasflow.search.ledger import Accepted, Ended, Issued, Told
from nasflow.search.losses import Blame, Loss
from nasflow.search.records import Manifest
from nasflow.search.tickets import Ticket, read_result
from nasflow.search.weights import KeptModel, checkpoint_keys
from nasflow.seeding import derive_seed
from nasflow.trial import BASELINE, Result, Stage, Trial

SWEEP_EVERY = 50  # steps
# Into a trial that reuses a result.
NOT_COPIED: dict[str, Any] = {"train_seconds": 0.0, "curve": Curve(), "model": None, "log": None}


class Controller:
    """It holds nothing that the store does not, so a new one may take any step."""

    FAILURES_TO_STOP = 10

    def __init__(self, manifest: Manifest, journal: Journal) -> None:
        self.manifest = manifest
        self.spec = spec = manifest.spec
        self.metric = manifest.metric
        self.journal = journal
        self.ledger = journal.ledger
        self.asynchronous = spec.budget.mode == "async"
        space = manifest.limited_space or spec.space
        self.strategies = {
            each.label: each.build(space, derive_seed(spec.seed, each.label), spec.budget.parallel, self.asynchronous)
            for each in manifest.strategies
        }
        if key := journal.head.strategies:
            checkpoint.restore(list(self.strategies.values()), journal.store, key, journal.head.part_keys)
        self.asked = Counter(trial.strategy for trial in self.ledger.trials)
        self.blame = Blame(journal)
        self.has_scores = False
        self.trained = {
            (trial.canonical, trial.repeat, trial.training): trial.id
            for trial in self.ledger.trials
            if trial.reuses is None and trial.stage != "final"
        }
        self.kept = KeptModel(self.ledger, self.metric)
        self.halving = spec.early_stopping and Halving(spec.early_stopping, spec.training.epochs, self.metric)
        self.seconds = 0.0  # that the strategies' children have trained for
        for id, result in self.ledger.results.items():
            self._note(self.ledger.trials[id], result)

    def step(self, running: Collection[int] = (), losses: Mapping[int, Loss] = {}) -> list[Ticket]:
        """The attempts to start. Every earlier one must have ended, but for those at the trials in `running`."""
        if self.ledger.ending:
            return []
        self._accept_results(running, losses)
        lost = [id for id in self.ledger.attempts if id not in running]
        for id in lost[: max(0, self.spec.budget.parallel - len(running))]:
            self.journal.record(Issued(trial=self.ledger.trials[id]))
        # In rounds nothing is told until all is in, so neither timing nor a lost attempt can change the course.
        while (self.asynchronous or not self.ledger.attempts) and not self.ledger.ending:
            told = self.ledger.told_in_a_row
            self._tell_results()
            if self._is_hopeless(told):
                self.journal.record(every_child_failed(self.ledger, has_budget=True))
                break
            before = len(self.ledger.trials)
            self._issue_children()
            if self._has_room() and not any(self._is_child(self.ledger.trials[id]) for id in self.ledger.untold):
                self._conclude()
            if len(self.ledger.trials) == before:
                break
        attempt = self.journal.next_attempt
        if self.ledger.ending or self.journal.head.step % SWEEP_EVERY == SWEEP_EVERY - 1:
            self.kept.sweep(self.journal)
        self._commit()
        self.kept.clear_away(self.journal.store)
        awaited = {} if self.ledger.ending else self.ledger.attempts
        return [Ticket(id, attempt) for id, attempts in awaited.items() if attempts[-1] == attempt]

    def give_up(self, error: str) -> None:
        """End the run for a cause that is no trial's. The unfinished ones wait for the next run."""
        self.journal.record(Ended(error=error))
        self._commit()

    def _commit(self) -> None:
        self.journal.commit(checkpoint.pack(list(self.strategies.values())))

    def _accept_results(self, running: Collection[int], losses: Mapping[int, Loss]) -> None:
        for id in [id for id in self.ledger.attempts if id not in running]:
            results = (read_result(self.journal.store, Ticket(id, attempt)) for attempt in self.ledger.attempts[id])
            result = next(filter(None, results), None)
            if not result and (result := self.blame.failure(id, losses.get(id))):
                self.kept.outdone += checkpoint_keys(self.journal.store, id)
            if result:
                self.journal.record(Accepted(id=id, result=result))
                self._note(self.ledger.trials[id], result)
                if self.ledger.trials[id].stage != "final":
                    self.kept.offer(result)

    def _tell_results(self) -> None:
        for id in [id for id in self.ledger.untold if id not in self.ledger.attempts]:
            trial = self.ledger.trials[id]
            if trial.reuses is not None:
                if trial.reuses not in self.ledger.results:
                    continue
                copied = self.ledger.results[trial.reuses].model_copy(update=NOT_COPIED)
                self.journal.record(Accepted(id=id, result=copied))
                self._note(trial, copied)
            if self._is_child(trial):
                self.strategies[trial.strategy].tell(trial.child, self._fitness(trial))
            self.journal.record(Told(id=id))

    def _issue_children(self) -> None:
        """Fill the free slots, always from the strategy that is furthest behind."""
        waiting = set()
        while self._has_room() and self._has_time():
            ready = [s for s in self.strategies if self.asked[s] < self.spec.budget.children and s not in waiting]
            if not ready:
                break
            label = min(ready, key=lambda label: self.asked[label])
            if proposal := self.strategies[label].ask(self.asked[label]):
                training = self.spec.training_of(proposal.genotype)
                self._issue(Order("search", label, self.asked[label], proposal, training))
                if self.asynchronous and self.ledger.trials[-1].reuses in self.ledger.results:
                    return  # so that it is told before more are sampled
            else:
                waiting.add(label)
        # One that has run out leaves nothing untold, and so lets the search go on to the grid.
        stuck = {label for label in waiting if not self.strategies[label].may_run_out}
        assert self.ledger.untold or not stuck, f"{stuck} wait for results, but none is due"

    def _conclude(self) -> None:
        for order in conclusion(self.manifest, self.journal):
            if isinstance(order, Ended):
                self.journal.record(order)
            elif self._has_room():
                self._issue(order)
            else:
                return

    def _is_hopeless(self, told_before: int) -> bool:
        """By the first children issued, not the first to end: those that fail are the quickest."""
        is_due = self.ledger.told_in_a_row // self.FAILURES_TO_STOP > told_before // self.FAILURES_TO_STOP
        return is_due and not self.has_scores and self._has_budget()

    def _has_budget(self) -> bool:
        return self._has_time() and any(self.asked[label] < self.spec.budget.children for label in self.strategies)

    def _has_room(self) -> bool:
        return len(self.ledger.attempts) < self.spec.budget.parallel

    def _has_time(self) -> bool:
        reuses = len(self.ledger.untold) - len(self.ledger.attempts)  # they take no slot, but will count a second each
        return self.spec.budget.hours is None or self.seconds + reuses < 3600 * self.spec.budget.hours

    def _is_child(self, trial: Trial) -> bool:
        return trial.stage == "search" and trial.strategy in self.strategies

    def _note(self, trial: Trial, result: Result) -> None:
        self.has_scores |= result.score is not None
        if self._is_child(trial):
            self.seconds += result.budget_seconds
            if self.halving and trial.reuses is None:
                self.halving.add(result)

    def _fitness(self, trial: Trial) -> float | None:
        result = self.ledger.results[trial.id if trial.reuses is None else trial.reuses]
        if self.halving and result.state == "stopped":
            return self.halving.expected_fitness(result)
        return None if result.score is None else self.metric.fitness(result.score)

    def _reusable(self, id: int | None, stage: Stage) -> int | None:
        """A failure that may have been the machine's is not passed on, and the grid needs whole trainings."""
        result = None if id is None else self.ledger.results.get(id)
        is_unfit = result and (
            (result.state == "failed" and not result.diverged) or (result.state, stage) == ("stopped", "grid")
        )
        return None if is_unfit else id

    def _issue(self, order: Order) -> None:
        stage, strategy, child, proposal, training = order
        id, training, is_final = len(self.ledger.trials), training.changed(proposal.training), stage == "final"
        is_baseline = is_final and strategy == BASELINE
        canonical = proposal.genotype if is_baseline else self.spec.space.canonical(proposal.genotype)
        key = (canonical, proposal.repeat, training)
        reuses = None if is_final else self._reusable(self.trained.get(key), stage)
        if reuses is None and not is_final:
            self.trained[key] = id
        trial = Trial(
            id=id,
            stage=stage,
            strategy=strategy,
            child=child,
            genotype=proposal.genotype,
            canonical=canonical,
            repeat=proposal.repeat,
            seed=derive_seed(self.spec.seed, canonical, proposal.repeat),
            training=training,
            reuses=reuses,
            notes=proposal.notes,
            cutoffs=self.halving.cutoffs() if self.halving and strategy in self.strategies else {},
            to_beat=None if is_final else self.kept.score,
        )
        self.asked[strategy] += 1
        self.journal.record(Issued(trial=trial))
