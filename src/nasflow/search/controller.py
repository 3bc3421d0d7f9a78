"""The controller step: read new results, update the strategies, write the next trials."""

from collections import Counter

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

MAX_ATTEMPTS = 3  # within one run: an attempt that ended because its run was stopped does not count


class Controller:
    """It holds nothing that the store does not, so a new one may take any step."""

    def __init__(self, manifest: Manifest, journal: Journal) -> None:
        self.manifest = manifest
        self.spec = spec = manifest.spec
        self.journal = journal
        self.ledger = journal.ledger
        self.strategies = {
            settings.label: settings.build(spec.space, derive_seed(spec.seed, settings.label), spec.budget.parallel)
            for settings in manifest.strategies
        }
        if journal.head.strategies:
            checkpoint.restore(list(self.strategies.values()), journal.store, journal.head.strategies)
        self.asked = Counter(trial.strategy for trial in self.ledger.trials)
        self.trained = {
            (trial.canonical, trial.repeat, trial.training): trial.id
            for trial in self.ledger.trials
            if trial.reuses is None and trial.stage != "final"
        }

    def step(self) -> list[Ticket]:
        """Call it once the last step's attempts have all ended. It returns no ticket only when the search is over."""
        if self.ledger.ending:
            return []
        self._accept_results()
        # Nothing is told until the whole round is in, so a lost attempt cannot change the course of the search.
        for id in list(self.ledger.attempts)[: self.spec.budget.parallel]:
            self.journal.record(Issued(trial=self.ledger.trials[id]))
        while not self.ledger.attempts and not self.ledger.ending:
            self._tell_round()
            if not self._issue_children():
                self._conclude()
        attempt = self.journal.next_attempt
        self.journal.commit(checkpoint.pack(list(self.strategies.values())))
        return [Ticket(id, attempt) for id, attempts in self.ledger.attempts.items() if attempts[-1] == attempt]

    def _accept_results(self) -> None:
        for id, attempts in list(self.ledger.attempts.items()):
            results = (read_result(self.journal.store, Ticket(id, attempt)) for attempt in attempts)
            result = next(filter(None, results), None)
            if not result and sum(attempt.startswith(self.journal.head.epoch) for attempt in attempts) >= MAX_ATTEMPTS:
                error = f"lost: its process ended {MAX_ATTEMPTS} times with no result; it may have run out of memory"
                result = Result(state="failed", error=error)
            if result:
                self.journal.record(Accepted(id=id, result=result))

    def _tell_round(self) -> None:
        for id in list(self.ledger.untold):
            trial = self.ledger.trials[id]
            if trial.reuses is not None:
                copied = self.ledger.results[trial.reuses].model_copy(update={"train_seconds": 0.0, "curve": []})
                self.journal.record(Accepted(id=id, result=copied))
            if trial.stage == "search":
                self.strategies[trial.strategy].tell(trial.child, self.ledger.score(trial))
            self.journal.record(Told(id=id))

    def _issue_children(self) -> bool:
        """Fill the round, always from the strategy that is furthest behind. False once all budgets are spent."""
        waiting = set()
        while self._has_room():
            ready = [s for s in self.strategies if self.asked[s] < self.spec.budget.children and s not in waiting]
            if not ready:
                break
            label = min(ready, key=lambda label: self.asked[label])
            if proposal := self.strategies[label].ask(self.asked[label]):
                self._issue("search", label, self.asked[label], proposal, self.spec.training)
            else:
                waiting.add(label)
        assert self.ledger.untold or not waiting, f"{waiting} wait for results, but none is due"
        return bool(self.ledger.untold)

    def _conclude(self) -> None:
        """The next part of what follows the search stage. A larger budget may bring a new winner here later."""
        genotype = self.manifest.genotype
        if genotype is None:
            if not (best := best_architecture(self.ledger)):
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
            self._issue("grid", "grid", child, grid.ask(child), self.spec.training)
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
            best = best_grid_trial(self.ledger, canonical)
            training = self.spec.final_training(best.training if best else self.spec.training)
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
