"""Exporting what a trial's command left in its output folder."""

from pathlib import Path

from nasflow.common.zips import unzip
from nasflow.errors import DamagedError, InputError
from nasflow.model.export.folder import earlier_card, install, scratch_in
from nasflow.records.cards import CommandCard
from nasflow.search.journal.journal import Journal
from nasflow.search.manifest import Manifest
from nasflow.search.selection.ranking import trial_to_export
from nasflow.search.weights import with_cure
from nasflow.store.base import Store

CARD = "nasflow-trial.json"


def export_output(store: Store, manifest: Manifest, folder: Path, id: int | None) -> CommandCard:
    """Write a trial's output, by default the winner's, to `folder`, with a card that describes the trial."""
    ledger, metric = Journal(store).ledger, manifest.metric
    trial = trial_to_export(ledger, metric, id, store.location)
    result, earlier = ledger.results[trial.id], set(map(str, earlier_card(folder / CARD).get("files") or []))
    try:
        with scratch_in(folder) as scratch:
            files = unzip(store.get(result.model or ""), scratch, f"{store.location}/{result.model}")
            if stale := sorted(file for file in earlier - {*files, CARD} if (folder / file).exists()):
                raise InputError(
                    f"{folder / stale[0]} is from another trial's export; delete it, or give another folder"
                )
            card = CommandCard(
                search=manifest.spec.name,
                trial=trial.id,
                genotype=trial.genotype,
                choices=trial.choices,
                training={key: trial.training[key] for key in manifest.given.get("training", {})},
                metric=metric.name,
                goal=metric.goal or "",
                score=result.score,
                metrics=result.metrics,
                files=files,
            )
            install(scratch, folder, CARD, card, files)
    except DamagedError as error:
        raise with_cure(error, trial) from error
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; give a folder that you can write to") from error
    return card
