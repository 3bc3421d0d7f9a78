"""The evaluator that runs the user's command and reads the metrics that it reports."""

import shutil
import signal
import time
from collections.abc import Mapping

from nasflow.common.seeding import derive_seed
from nasflow.common.sigterm import Terminated
from nasflow.common.zips import zipped
from nasflow.records.curve import Curve
from nasflow.records.trial import Result, Trial
from nasflow.spaces.custom.command.launch import Launcher
from nasflow.spaces.custom.command.masking import masked
from nasflow.spaces.custom.command.metrics import VARIABLE, MetricsFile, Report, TrialError
from nasflow.spaces.custom.command.process import CommandProcess
from nasflow.spaces.custom.command.workspace import Workspace
from nasflow.spaces.custom.janitor import scratch_folder
from nasflow.worker.evaluator import Attempt, Evaluator, WorkerContext

POLL_SECONDS = 0.1
POLLS_PER_OUTPUT_CHECK = 10  # Listing the output is slower than the other signs of life, so it is done less often.
HANG_SECONDS = 3600  # This is the default of `budget.hang_seconds` for a command, which may be silent for an epoch.
# A command that is told to stop gets this long to save its work. The rest of the pool's patience is for storing it.
SAVING_SECONDS, SAVING_SECONDS_IN_POD = 2, 15
# These signals come from outside, as from an out-of-memory killer, so the command is started again.
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
MAX_STARTS = 3
SAVE_RETRY_SECONDS = 10  # A checkpoint is tried again after this long if the command was writing its output.


class CommandEvaluator(Evaluator):
    """Runs the user's command for each trial."""

    file_type = "zip"

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self.scratch = scratch_folder(self)
        self.launcher = Launcher(context, self.scratch)

    def evaluate(self, trial: Trial, attempt: Attempt) -> tuple[Result, bytes | None]:
        self.launcher.refuse_changed_code()
        workspace = Workspace(self.scratch / "trial", derive_seed(trial.seed, trial.stage, str(trial.training)))
        try:
            return CommandTrial(self, trial, attempt, workspace).outcome()
        finally:
            shutil.rmtree(workspace.folder, ignore_errors=True)


class CommandTrial:
    """One attempt at a trial of a command."""

    def __init__(self, evaluator: CommandEvaluator, trial: Trial, attempt: Attempt, workspace: Workspace) -> None:
        self.launcher, self.scratch, self.manifest = evaluator.launcher, evaluator.scratch, evaluator.context.manifest
        self.trial, self.attempt, self.workspace, self.metric = trial, attempt, workspace, self.manifest.metric
        earlier_seconds = workspace.restore(attempt.hooks.earlier())
        self.is_resumed, self.started = earlier_seconds is not None, time.monotonic() - (earlier_seconds or 0)
        self.file = MetricsFile(workspace.metrics, self.metric.name)
        self.log: str | None = None
        self.next_save, self.is_over_limit = 0.0, False

    def outcome(self) -> tuple[Result, bytes | None]:
        """Run the command, and return the trial's result with the command's output if that is to be kept."""
        try:
            self._run_to_end()
            error = None
            if not self._stopped_at():
                result = self._result("succeeded", self.file.reports, self.file.latest)
                self._check_costs(result.metrics)
                files = self.workspace.output_files()
                assert result.score is not None
                return result, zipped(files) if self.metric.beats(result.score, self.trial.to_beat) else None
        except TrialError as failure:
            error = masked(str(failure))
        except OSError as failure:
            error = f"cannot read NASFLOW_OUTPUT: {failure}"
        # A child that had earned its stop is stopped whatever happened later, so that timing cannot change its result.
        if rung := self._stopped_at():
            return self._result("stopped", self.file.reports[:rung], self.file.reports[rung - 1].metrics), None
        result = self._result("failed", self.file.reports, self.file.latest)
        return result.model_copy(update={"error": error, "log": self.log, "is_over_limit": self.is_over_limit}), None

    def _run_to_end(self) -> None:
        """Run the command until it succeeds or is stopped early, and raise TrialError if it fails."""
        starts = 1
        while code := self._run_once():
            was_killed = (
                -code in OUTSIDE_SIGNALS or code - 128 in OUTSIDE_SIGNALS
            )  # A shell exits with 128 + the signal.
            if was_killed and starts < MAX_STARTS:
                self.workspace.mark_resumption()
                self.is_resumed, starts = True, starts + 1
            elif self.is_resumed and not was_killed:  # Its saved files may have been cut short.
                self.workspace.clear()
                self.is_resumed = False
            else:
                ending = (
                    f"exited with code {code}" if code > 0 else f"was ended by a signal ({signal.strsignal(-code)})"
                )
                last_line = f": {self.log.splitlines()[-1].strip()}" if self.log else ""
                if "ModuleNotFoundError" in last_line:
                    last_line += f" (the program was {self.launcher.program()})"
                raise TrialError(f"the command {ending}{last_line}")
        self.launcher.refuse_changed_code()
        if not self._stopped_at():
            self.file.read(has_ended=True)
        if not self.file.reports:
            found = f"; it reported {', '.join(list(self.file.latest)[:10])}" if self.file.latest else ""
            raise TrialError(f"the command wrote no {self.metric.name} to {VARIABLE}{found}")

    def _run_once(self) -> int:
        """Start the command and watch it. Return its exit code, or 0 if it was stopped early."""
        arguments, variables = self.launcher.spelled_out(self.trial, self.workspace, self.attempt.threads)
        self.file = MetricsFile(self.workspace.metrics, self.metric.name)
        try:
            process = CommandProcess(arguments, self.launcher.folder, variables, self.scratch, self.launcher.in_pod)
        except (OSError, IndexError) as error:
            raise TrialError(f"the command cannot start: {error}") from error
        try:
            with process:
                self.attempt.follow_log(process.log)
                self._watch(process)
                if self.attempt.hooks.is_ending():
                    process.terminate(SAVING_SECONDS_IN_POD if self.launcher.in_pod else SAVING_SECONDS)
                elif process.process.returncode == 0 and not self._stopped_at():
                    self._refuse_unfinished_work(process)
        finally:
            self.log = process.log()
        if self.attempt.hooks.is_ending():
            self._save()
            raise Terminated
        return 0 if self._stopped_at() else process.process.returncode

    def _watch(self, process: CommandProcess) -> None:
        """Follow the command until it ends, falls below a cutoff or is preempted. Raise TrialError if it overruns."""
        budget, hooks = self.manifest.spec.budget, self.attempt.hooks
        patience = budget.hang_seconds if "hang_seconds" in self.manifest.given.get("budget", {}) else HANG_SECONDS
        shown, silent_polls, signs, output = 0, 0, (0, 0), self.workspace.output_state()
        while not hooks.is_ending():
            has_ended = process.ended.wait(POLL_SECONDS)
            self.file.read()
            for report in self.file.reports[shown:]:
                self.attempt.on_epoch(self.file.point(report))
            shown = len(self.file.reports)
            if has_ended or self._stopped_at():
                return
            self._check_time()
            # Polls are counted in place of seconds, so that a machine that was suspended does not see a hang.
            silent_polls = silent_polls + 1 if signs == (signs := (process.written, self.file.offset)) else 0
            if silent_polls % POLLS_PER_OUTPUT_CHECK == POLLS_PER_OUTPUT_CHECK - 1:
                silent_polls *= output == (output := self.workspace.output_state())
            if silent_polls * POLL_SECONDS > patience:
                raise TrialError(f"the command hung: it wrote nothing for {patience:g} s (budget.hang_seconds)")
            if hooks.is_due() and not hooks.is_ending() and time.monotonic() >= self.next_save:
                self._save()
                self.next_save = time.monotonic() + min(SAVE_RETRY_SECONDS, budget.checkpoint_seconds)

    def _check_time(self) -> None:
        """Raise TrialError if the trial has run for longer than one command, or than all the children, may run."""
        budget = self.manifest.spec.budget
        for key, hours in {
            "command_hours": budget.command_hours,
            "hours": self.trial.is_child and budget.hours,
        }.items():
            if hours and time.monotonic() - self.started > 3600 * hours:
                raise TrialError(f"the command had not ended after {hours:g} h (budget.{key})")

    def _refuse_unfinished_work(self, process: CommandProcess) -> None:
        """Raise TrialError if the command has exited before its training, whose exit code nasflow cannot learn."""
        reported, left = len(self.file.reports), process.working_leftovers(self.manifest.code)
        self.file.read()
        if left or (len(self.file.reports) > reported and process.has_leftovers()):
            what = f"`{masked(left[0])[:100]}`" if left else "its training"
            raise TrialError(
                f"the command exited while {what} was still running, so that was killed; make the command wait for "
                "its training, as `wait` does in a shell script, and stop its helpers"
            )

    def _save(self) -> None:
        if checkpoint := self.workspace.checkpoint(time.monotonic() - self.started):
            self.attempt.hooks.keep(checkpoint)

    def _stopped_at(self) -> int | None:
        """Return the first rung at which the score was worse than the controller's cutoff, if there is one."""
        for rung, cutoff in self.trial.cutoffs.items():
            is_due = cutoff is not None and rung <= len(self.file.reports)
            if is_due and self.metric.beats(cutoff or 0, self.file.reports[rung - 1].metrics[self.metric.name]):
                return rung
        return None

    def _check_costs(self, metrics: Mapping[str, float]) -> None:
        spec = self.manifest.spec
        limits = spec.limits.model_dump(exclude_none=True)
        for name in filter(None, [spec.objective, *limits]):
            if name not in metrics:
                raise TrialError(
                    f"the command wrote no finite {name} to {VARIABLE}, which `objectives` or `limits` names"
                )
            if name in limits and metrics[name] > limits[name]:
                self.is_over_limit = True
                raise TrialError(f"its {name} is {metrics[name]:g}, which is over limits.{name}")

    def _result(self, state: str, reports: list[Report], metrics: dict[str, float]) -> Result:
        counted = self.trial.training["best_of_last"] if state == "succeeded" and not self.trial.is_final else 1
        score = self.metric.best(report.metrics[self.metric.name] for report in reports[-counted:])
        return Result(
            state=state,
            score=None if state == "failed" else score,
            metrics=metrics,
            cost=metrics.get(self.manifest.spec.objective or ""),
            params=int(metrics["params"]) if 0 <= metrics.get("params", -1) < 2**53 else None,
            train_seconds=time.monotonic() - self.started,
            threads=self.attempt.threads,
            curve=Curve().extended(*map(self.file.point, reports)),
        )
