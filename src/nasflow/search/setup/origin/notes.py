"""Telling the user what a search carried over from an earlier model."""

from nasflow.common.settings import flattened
from nasflow.errors import printable
from nasflow.search.manifest import Manifest

SHOWN_KEYS = ("epochs", "optimiser", "lr", "batch_size", "weight_decay", "flip")


def carried_over(manifest: Manifest) -> list[str]:
    """Return the origin's notes, with a line on the recipe as the spec has it now."""
    if not (origin := manifest.origin):
        return []
    spec, final = manifest.spec, manifest.final_training(manifest.genotype or "", manifest.spec.child_training)
    old, new = (
        manifest.resolved(each).model_dump() for each in (manifest.task.training(origin.keys["training"]), final)
    )
    changed = [key for key in new if new[key] != old[key] or key in spec.grid]
    kept = ", ".join(f"{key} {_shown(old[key])}" for key in SHOWN_KEYS if key in old and key not in changed)
    now = ", ".join(f"{key} {_shown(spec.grid.get(key, new[key]))} (was {_shown(old[key])})" for key in changed)
    why = "; nasflow lowered the rate for the shorter training" * (manifest.rate_share(final) < 1)
    earlier, given = flattened(origin.keys.get("settings", {})), flattened(manifest.given)
    settings = ", ".join(f"{key} {value}" for key, value in earlier.items() if given.get(key) == value)
    notes = [*origin.notes, *[printable(f"carried over: {settings}")] * bool(settings)]
    return [*notes, f"carried over: the recipe ({kept})" + f", but now {now}{why}" * bool(now)]


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.3g}" if isinstance(value, float) else str(value).lower()
