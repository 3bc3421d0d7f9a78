"""The controller step: read new results, update the strategies, write the next trials."""

from collections import Counter
from collections.abc import Collection, Mapping

from nasflow.common.seeding import derive_seed
from nasflow.errors import InputError
from nasflow.records.trial import RETRAIN, STOCK, Result, Trial
from nasflow.search.journal.journal import Journal
from nasflow.search.journal.ledger import Accepted, Checked, Ended, Issued, Reopened, Told, Withdrawn
from nasflow.search.journal.strategy_state import StrategyState, pack_strategies, restore_strategies
from nasflow.search.journal.tickets import Ticket, read_result
from nasflow.search.manifest import Plan
from nasflow.search.recovery.damage import damaged_teachers, damaged_winners
from nasflow.search.recovery.machine_check import FAILURES_AT_THE_END, check_due, failed_alike, machine_failed
from nasflow.search.recovery.retries import AttemptOutcome, RetryPolicy
from nasflow.search.selection.costs import limited_space, reward
from nasflow.search.selection.halving import SuccessiveHalving
from nasflow.search.selection.reuse import NOT_COPIED, Reuse
from nasflow.search.selection.timer import Timer
from nasflow.search.setup.preparation import preparation_of
from nasflow.search.stages.base import Order
from nasflow.search.stages.sequence import every_child_failed, next_orders
from nasflow.search.weights import BestWeights, checkpoint_keys
from nasflow.spec.model import FRONT
from nasflow.strategies.base import Proposal

SWEEP_EVERY = 50  # Leftover weights and checkpoints are deleted once in this many steps.


class Controller:
    """Decides which trials a search runs next, one step at a time.

    All of its state is in the store, so a new controller may take any step.
    """

    def __init__(self, plan: Plan, journal: Journal, saves_state: bool = True, failures_to_stop: int = 10) -> None:
        """Restore the controller's state from the journal.

        With `saves_state` off, the strategies' state is not stored. A step is then much quicker, but no other
        controller can take the next step. The search stops early if its first `failures_to_stop` trials all fail. If
        that many fail in a row later, the machine is checked.
        """
        self.plan, self.saves_state, self.failures_to_stop = plan, saves_state, failures_to_stop
        self.spec = spec = plan.spec
        self.metric = plan.metric
        self.journal = journal
        self.ledger = journal.ledger
        self.asynchronous = spec.budget.mode == "async"
        self.refusal: str | None = None  # This says why the search cannot start, such as an impossible latency limit.
        self.timer: Timer | None = None
        self.space = limited_space(plan)
        if self.space.limits or spec.objective or spec.is_timed:  # Costs are measured on the user's own network.
            preparation_of(plan.spec).import_code(plan, journal.store)
        if spec.is_timed:
            self._start_timing()
        space = self.space if self.space.limits or spec.objective else spec.space
        self.strategies = {
            each.label: each.build(space, derive_seed(spec.seed, each.label), spec.budget.parallel, self.asynchronous)
            for each in plan.strategies
        }
        if self.ledger.trials and (key := journal.head.strategies):
            restore_strategies(list(self.strategies.values()), journal.store, key, journal.head.part_keys)
        self.child_counts = Counter(trial.strategy for trial in self.ledger.trials if trial.is_child)
        self.retries = RetryPolicy(journal)
        self.reuse = Reuse(plan, self.ledger)
        self._track_results([])

    def _track_results(self, to_delete: list[str]) -> None:
        """Compute afresh all that follows from the ledger's results."""
        spec, self.has_scores = self.spec, False
        self.best_weights = BestWeights(self.ledger, self.metric, to_delete)
        self.halving = spec.early_stopping and SuccessiveHalving(spec.early_stopping, spec.most_epochs, self.metric)
        self.seconds_spent = 0.0  # This is the children's training time, which counts against `budget.hours`.
        for id, result in self.ledger.results.items():
            self._track_result(self.ledger.trials[id], result)

    def step(self, running: Collection[int] = (), outcomes: Mapping[int, AttemptOutcome] = {}) -> list[Ticket]:
        """Take one step, and return the tickets of the attempts to start.

        Every earlier attempt must have ended, except at the trials in `running`. `outcomes` gives, by trial id, the
        engine's reason why an attempt ended.
        """
        if self.ledger.ending:
            return []
        if self.refusal:
            self.give_up(self.refusal)
            return []
        trials = self.ledger.trials
        if ids := [id for id in self.plan.withdrawn if id < len(trials) and not trials[id].is_withdrawn]:
            self.journal.record(Withdrawn(ids=ids))
        self._accept_results(running, outcomes)
        # Trials that failed with the machine wait for a sign that it works, or until no other child is left to try.
        if self.ledger.to_retry and self.has_scores and not self.ledger.ending:
            self._reopen(self.ledger.to_retry)
        self._issue_again(running)
        # In rounds mode the strategies get whole rounds of results, so timing and retries cannot change the search.
        while (self.asynchronous or not self.ledger.attempts) and not self.ledger.ending:
            told_before = self.ledger.told_in_a_row
            self._tell_results()
            if self._is_hopeless(told_before):
                self._end(every_child_failed(self.ledger))
                break
            if self._waits_for_check(self.failures_to_stop):
                break
            before = len(self.ledger.trials)
            self._issue_stock_probes()
            self._issue_children()
            untold = (self.ledger.trials[id] for id in self.ledger.untold)
            if self._has_free_slot() and not any(each.is_search and each.strategy != RETRAIN for each in untold):
                self._issue_stage_trials(running)
            if len(self.ledger.trials) == before:
                break
        attempt = self.journal.next_attempt
        if self.ledger.ending or self.journal.head.step % SWEEP_EVERY == SWEEP_EVERY - 1:
            self.best_weights.sweep(self.journal)
        self._commit()
        self.best_weights.delete_queued(self.journal.store)
        awaited = {} if self.ledger.ending else self.ledger.attempts
        return [Ticket(id, attempt) for id, attempts in awaited.items() if attempts[-1:] == [attempt]]

    def give_up(self, error: str) -> None:
        """End the run with an error that no trial caused. Unfinished trials wait for the next run."""
        self.journal.record(Ended(error=error))
        self._commit()

    def _start_timing(self) -> None:
        try:
            self.timer = Timer(self.plan, self.journal)
            self.space = limited_space(self.plan, self.timer)
            self.space.check(self.plan.genotype)
        except InputError as error:
            if self.ledger.trials:
                raise
            self.refusal = str(error)

    def _commit(self) -> None:
        self.journal.commit(
            pack_strategies(list(self.strategies.values())) if self.saves_state else StrategyState(b"", {})
        )

    def _accept_results(self, running: Collection[int], outcomes: Mapping[int, AttemptOutcome]) -> None:
        """Record the result of each trial whose attempt has ended, or a failure if the trial is out of retries."""
        ending = None
        for id in [id for id in self.ledger.attempts if id not in running]:
            result = self._stored_result(id)
            if not result and (result := self.retries.failure(id, outcomes.get(id))):
                self.best_weights.to_delete += checkpoint_keys(self.journal.store, id)
            if result and id in self.ledger.results:
                self.journal.record(Checked(id=id, passed=not result.may_be_machines_fault))
                self.best_weights.to_delete += filter(None, [result.model, result.export])
                ending = machine_failed(self.ledger, id, result.error) if result.may_be_machines_fault else None
            elif result:
                self.journal.record(Accepted(id=id, result=result))
                self._track_result(self.ledger.trials[id], result)
                if not self.ledger.trials[id].is_final:
                    self.best_weights.offer(self.ledger.trials[id])
        if ending:
            self._end(ending)

    def _stored_result(self, id: int) -> Result | None:
        """Return a trial's result. A failure from an earlier run is ignored, since the machine may have been mended."""
        for ticket in (Ticket(id, attempt) for attempt in self.ledger.attempts[id]):
            result = read_result(self.journal.store, ticket)
            if result and not (result.may_be_machines_fault and ticket.epoch != self.journal.head.epoch):
                return result
        return None

    def _issue_again(self, running: Collection[int]) -> None:
        """Fill the free slots with new attempts at the trials that await a result and are not running."""
        awaited, this_step = {} if self.ledger.ending else self.ledger.attempts, self.journal.next_attempt
        lost = [id for id, attempts in awaited.items() if id not in running and this_step not in attempts]
        for id in lost[: max(0, self.spec.budget.parallel - (len(awaited) - len(lost)))]:
            self.journal.record(Issued(trial=self.ledger.trials[id]))

    def _reopen(self, ids: list[int]) -> None:
        self.journal.record(Reopened(ids=ids))
        self._track_results(self.best_weights.to_delete)

    def _waits_for_check(self, failures: int) -> bool:
        """Check whether new trials must wait for a check of the machine, and issue that check if it is due."""
        if self.ledger.checking is not None:
            return True
        if (trial := check_due(self.ledger, failures)) and self._has_free_slot():
            self.journal.record(Issued(trial=trial))
        return trial is not None

    def _end(self, ending: Ended, running: Collection[int] = ()) -> None:
        """Record the end of the run, unless a winner's weights must be trained again or the machine checked first."""
        if ending.error:
            self.journal.record(ending.model_copy(update={"to_retry": failed_alike(self.ledger)}))
        elif damaged := damaged_winners(self.plan, self.journal, ending.winners, trust_this_run=True):
            # A teacher is trained before its students, so it has the lowest id and is trained again first.
            damaged += damaged_teachers(self.plan, self.journal, damaged)
            self._reopen([min(damaged)] if self.spec.teacher == FRONT else damaged)
            self._issue_again(running)
        # A final training that succeeded has shown that the machine works.
        elif not (self.plan.ends_at_best_trial and self._waits_for_check(FAILURES_AT_THE_END)):
            self.journal.record(ending)

    def _tell_results(self) -> None:
        """Tell the strategies their children's new results, and copy results into the trials that reuse them."""
        for id in [id for id in self.ledger.untold if id not in self.ledger.attempts]:
            trial = self.ledger.trials[id]
            if trial.reuses is not None:
                if trial.reuses not in self.ledger.results:
                    continue
                copied = self.ledger.results[trial.reuses].model_copy(update=NOT_COPIED)
                self.journal.record(Accepted(id=id, result=copied))
                self._track_result(trial := self.ledger.trials[id], copied)
            if trial.is_child and id not in self.ledger.reopened:  # A strategy is told about each child only once.
                if trial.cost is not None and self.space.costs_are_reported:
                    self.strategies[trial.strategy].tell_cost(trial.child, trial.cost)
                self.strategies[trial.strategy].tell(trial.child, self._reward(trial))
            self.journal.record(Told(id=id))

    def _issue_stock_probes(self) -> None:
        """Fill the free slots with probes of the whole backbones, each at its largest size within the limits."""
        for number, sizes in enumerate(self.plan.stock_networks):
            is_issued = any(trial.is_stock and trial.canonical in sizes for trial in self.ledger.trials)
            if not is_issued and self._has_free_slot() and (genotype := self.space.first_within_limits(sizes)):
                training = self.spec.training_of(genotype)
                self._issue(Order("search", STOCK, number, Proposal(genotype), training, is_stock=True))

    def _issue_children(self) -> None:
        """Fill the free slots with new children, each from the strategy that has proposed the fewest so far."""
        waiting = set()
        while self._has_free_slot() and self._has_time():
            ready = [
                s for s in self.strategies if self.child_counts[s] < self.spec.budget.children and s not in waiting
            ]
            if not ready:
                break
            label = min(ready, key=lambda label: self.child_counts[label])
            if proposal := self.strategies[label].ask(self.child_counts[label]):
                training = self.spec.training_of(proposal.genotype)
                self._issue(Order("search", label, self.child_counts[label], proposal, training))
                if self.asynchronous and self.ledger.trials[-1].reuses in self.ledger.results:
                    return  # The strategy must be told the reused result before it samples again.
            else:
                waiting.add(label)
        # A strategy that has run out of architectures may propose nothing. Any other must be waiting for a result.
        stuck = {label for label in waiting if not self.strategies[label].may_run_out}
        assert self.ledger.untold or not stuck, f"{stuck} wait for results, but none is due"

    def _issue_stage_trials(self, running: Collection[int]) -> None:
        """Fill the free slots with trials of the later stages, such as the grid, or record the search's end."""
        if self.ledger.to_retry:
            self._reopen(self.ledger.to_retry)
            self._issue_again(running)
            return
        for order in next_orders(self.plan, self.journal):
            if isinstance(order, Ended):
                self._end(order, running)
            elif self._has_free_slot():
                self._issue(order)
            else:
                return

    def _is_hopeless(self, told_before: int) -> bool:
        """Check whether to stop early because no child has a score.

        The check is made once every `failures_to_stop` trials. Trials are counted in the order in which they were
        issued, because failing children end soonest and would otherwise stop a healthy search.
        """
        is_due = self.ledger.told_in_a_row // self.failures_to_stop > told_before // self.failures_to_stop
        return is_due and not self.has_scores and self._has_budget()

    def _has_budget(self) -> bool:
        return self._has_time() and any(
            self.child_counts[label] < self.spec.budget.children for label in self.strategies
        )

    def _has_free_slot(self) -> bool:
        return len(self.ledger.attempts) < self.spec.budget.parallel

    def _has_time(self) -> bool:
        # A trial that reuses a result will be charged one second, so pending reuses are counted in advance.
        reuses = len(self.ledger.untold) - len(self.ledger.attempts)
        return (allowed := self.plan.children_seconds) is None or self.seconds_spent + reuses < allowed

    def _track_result(self, trial: Trial, result: Result) -> None:
        self.has_scores |= result.score is not None
        if trial.is_child:
            self.seconds_spent += result.budget_seconds
            if self.halving and trial.reuses is None:
                self.halving.add(result, trial.cost)

    def _reward(self, trial: Trial) -> float | None:
        fitness = self._fitness(trial)
        if fitness is None or trial.cost is None or self.strategies[trial.strategy].knows_costs:
            return fitness
        if self.space.costs_are_reported:
            return reward(
                fitness, trial.cost, sorted(each.cost for each in self.ledger.trials if each.cost is not None)
            )
        return reward(fitness, trial.cost, self.space.typical_costs)

    def _fitness(self, trial: Trial) -> float | None:
        result = self.ledger.results[trial.id if trial.reuses is None else trial.reuses]
        if self.halving and result.state == "stopped":
            return self.halving.expected_fitness(result)
        return None if result.score is None else self.metric.fitness(result.score)

    def _issue(self, order: Order) -> None:
        """Record a new trial for the order. The trial reuses an earlier trial's result if the two are equivalent."""
        proposal = order.proposal
        canonical = order.canonical or self.spec.space.canonical(proposal.genotype)
        is_in_space = order.canonical is None
        cost = self.space.measured(canonical)[self.space.objective] if self.space.objective and is_in_space else None
        training = order.training.changed(proposal.training)
        cutoffs = {}
        if self.halving and order.stage == "search" and order.strategy in self.strategies:
            cutoffs = self.halving.cutoffs(cost, None if self.spec.space.is_command else training.epochs)
        trial = Trial(
            id=len(self.ledger.trials),
            stage=order.stage,
            strategy=order.strategy,
            child=order.child,
            genotype=proposal.genotype,
            canonical=canonical,
            repeat=proposal.repeat,
            seed=derive_seed(self.spec.seed, canonical, proposal.repeat),
            training=training.model_dump(mode="json"),
            choices=self.spec.choices_of(canonical, order.stage, training),
            notes=proposal.notes,
            cutoffs=cutoffs,
            keeps_weights=order.keeps_weights,
            start_weights=order.start_weights,
            teacher=order.teacher,
            promotion=order.promotion,
            is_stock=order.is_stock,
            cost=cost,
            latency_ms=self.timer.measured(canonical) if self.timer else None,
            precision=self.timer.precision(canonical) if self.timer else "float",
            timed_on=self.timer.machine if self.timer else None,
        )
        if not trial.is_final:
            trial.to_beat, trial.reuses = self.best_weights.score, self.reuse.register(trial)
        if trial.is_child:
            self.child_counts[order.strategy] += 1
        self.journal.record(Issued(trial=trial))
