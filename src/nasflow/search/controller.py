"""The controller step: read new results, update the strategies, write the next trials."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from nasflow.search import checkpoint
from nasflow.search.journal import Journal
from nasflow.search.ledger import Accepted, Ended, Issued, Told
from nasflow.search.ranking import best_architecture, best_grid_trial
from nasflow.search.records import Manifest
from nasflow.search.tickets import Ticket, read_result
from nasflow.seeding import derive_seed
from nasflow.spec import Training
from nasflow.strategies.base import Proposal
from nasflow.strategies.grid import Grid
from nasflow.trial import Result, Stage, Trial

MAX_ATTEMPTS = 3


class Loss(NamedTuple):
    """Why an attempt ended, in case it left no result."""

    reason: str
    attempts: int | None = MAX_ATTEMPTS  # after this many the trial fails; None if the trial is not to blame


UNEXPLAINED = Loss("its process ended with no result; it may have run out of memory")


class Controller:
    """It holds nothing that the store does not, so a new one may take any step."""

    def __init__(self, manifest: Manifest, journal: Journal) -> None:
        self.manifest = manifest
        self.spec = spec = manifest.spec
        self.metric = manifest.metric
        self.journal = journal
        self.ledger = journal.ledger
        self.asynchronous = spec.budget.mode == "async"
        self.strategies = {
            each.label: each.build(
                spec.space, derive_seed(spec.seed, each.label), spec.budget.parallel, self.asynchronous
            )
            for each in manifest.strategies
        }
        if key := journal.head.strategies:
            checkpoint.restore(list(self.strategies.values()), journal.store, key, journal.head.part_keys)
        self.asked = Counter(trial.strategy for trial in self.ledger.trials)
        self.excused: Counter[int] = Counter()  # like the attempts that it is set against, it lasts for one epoch
        self.trained = {
            (trial.canonical, trial.repeat, trial.training): trial.id
            for trial in self.ledger.trials
            if trial.reuses is None and trial.stage != "final"
        }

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
            self._tell_results()
            before = len(self.ledger.trials)
            self._issue_children()
            if self._has_room() and all(self.ledger.trials[id].stage != "search" for id in self.ledger.untold):
                self._conclude()
            if len(self.ledger.trials) == before:
                break
        attempt = self.journal.next_attempt
        self._commit()
        return [Ticket(id, attempt) for id, attempts in self.ledger.attempts.items() if attempts[-1] == attempt]

    def give_up(self, error: str) -> None:
        """End the run for a cause that is no trial's. The unfinished ones wait for the next run."""
        self.journal.record(Ended(error=error))
        self._commit()

    def _commit(self) -> None:
        self.journal.commit(checkpoint.pack(list(self.strategies.values())))

    def _accept_results(self, running: Collection[int], losses: Mapping[int, Loss]) -> None:
        for id in [id for id in self.ledger.attempts if id not in running]:
            attempts, loss = self.ledger.attempts[id], losses.get(id, UNEXPLAINED)
            results = (read_result(self.journal.store, Ticket(id, attempt)) for attempt in attempts)
            result = next(filter(None, results), None)
            # An attempt that ended because its run was stopped does not count.
            self.excused[id] += loss.attempts is None and attempts[-1].startswith(self.journal.head.epoch)
            made = sum(attempt.startswith(self.journal.head.epoch) for attempt in attempts) - self.excused[id]
            if not result and loss.attempts is not None and made >= loss.attempts:
                result = Result(state="failed", error=f"lost {made} times: {loss.reason}" if made > 1 else loss.reason)
            if result:
                self.journal.record(Accepted(id=id, result=result))

    def _tell_results(self) -> None:
        for id in [id for id in self.ledger.untold if id not in self.ledger.attempts]:
            trial = self.ledger.trials[id]
            if trial.reuses is not None:
                if trial.reuses not in self.ledger.results:
                    continue
                copied = self.ledger.results[trial.reuses].model_copy(update={"train_seconds": 0.0, "curve": []})
                self.journal.record(Accepted(id=id, result=copied))
            if trial.stage == "search":
                score = self.ledger.score(trial)
                self.strategies[trial.strategy].tell(trial.child, None if score is None else self.metric.fitness(score))
            self.journal.record(Told(id=id))

    def _issue_children(self) -> None:
        """Fill the free slots, always from the strategy that is furthest behind."""
        waiting = set()
        while self._has_room():
            ready = [s for s in self.strategies if self.asked[s] < self.spec.budget.children and s not in waiting]
            if not ready:
                break
            label = min(ready, key=lambda label: self.asked[label])
            if proposal := self.strategies[label].ask(self.asked[label]):
                self._issue("search", label, self.asked[label], proposal, self.spec.training_of(proposal.genotype))
                if self.asynchronous and self.ledger.trials[-1].reuses in self.ledger.results:
                    return  # so that it is told before more are sampled
            else:
                waiting.add(label)
        # One that has run out leaves nothing untold, and so lets the search go on to the grid.
        stuck = {label for label in waiting if not self.strategies[label].may_run_out}
        assert self.ledger.untold or not stuck, f"{stuck} wait for results, but none is due"

    def _conclude(self) -> None:
        """The next part of what follows the search stage. A larger budget may bring a new winner here later."""
        genotype = self.manifest.genotype
        if genotype is None:
            if not (best := best_architecture(self.ledger, self.metric)):
                ((cause, _),) = Counter(result.error for result in self.ledger.results.values()).most_common(1)
                cure = "mend the spec under a new name, or mend the machine and raise budget.children"
                self.journal.record(Ended(error=f"every child failed, most often with: {cause}; {cure}"))
                return
            genotype = best.trial.genotype
        canonical = self.spec.space.canonical(genotype)
        earlier = [trial for trial in self.ledger.trials if trial.canonical == canonical]
        if not self._issue_grid(genotype, sum(trial.stage == "grid" for trial in earlier)):
            self._issue_final_or_end(genotype, canonical, [trial for trial in earlier if trial.stage == "final"])

    def _issue_grid(self, genotype: str, issued: int) -> bool:
        grid = Grid(genotype, self.spec.grid)
        for child in range(issued, self.manifest.planned["grid"]):
            if not self._has_room():
                break
            self._issue("grid", "grid", child, grid.ask(child), self.spec.training_of(genotype))
        return bool(self.ledger.untold)

    def _issue_final_or_end(self, genotype: str, canonical: str, finals: list[Trial]) -> None:
        if finals and self.ledger.score(finals[-1]) is not None:
            self.journal.record(Ended(final=finals[-1].id))
        elif finals and Told(id=finals[-1].id) in self.journal.uncommitted:
            # It failed in this very step. A later run falls through to the next branch.
            cause = self.ledger.results[finals[-1].id].error
            cure = "run the same command to try it again, if need be with other `final` settings"
            self.journal.record(Ended(error=f"the final training failed: {cause}; {cure}"))
        else:
            best = best_grid_trial(self.ledger, self.metric, canonical)
            training = self.spec.final_training(best.training if best else self.spec.training_of(genotype))
            self._issue("final", "final", len(finals), Proposal(genotype, repeat=len(finals)), training)

    def _has_room(self) -> bool:
        return len(self.ledger.attempts) < self.spec.budget.parallel

    def _reusable(self, id: int | None) -> int | None:
        """A failure that may have been the machine's is not passed on."""
        result = None if id is None else self.ledger.results.get(id)
        return None if result and result.score is None and not result.diverged else id

    def _issue(self, stage: Stage, strategy: str, child: int, proposal: Proposal, training: Training) -> None:
        id, canonical = len(self.ledger.trials), self.spec.space.canonical(proposal.genotype)
        training = training.changed(proposal.training)
        key = (canonical, proposal.repeat, training)
        reuses = None if stage == "final" else self._reusable(self.trained.get(key))
        if reuses is None and stage != "final":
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
        )
        self.asked[strategy] += 1
        self.journal.record(Issued(trial=trial))
