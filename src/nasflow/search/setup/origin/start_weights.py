"""Fitting an earlier model's weights to a new search's network, whose classes may differ."""

import re

import torch
from torch import Tensor

from nasflow.common.labels import matched_classes, some
from nasflow.errors import InputError
from nasflow.search.manifest import Manifest
from nasflow.search.setup.origin.earlier import EarlierModel
from nasflow.training.weights import pack_tensors


def earlier_rows(earlier: EarlierModel, labels: list[str]) -> list[int | None]:
    """Return the earlier model's output for each of the new classes or tokens, or None for one that is new."""
    if earlier.card.task == "images":
        return matched_classes(labels, earlier.card.classes)
    numbers = {token: number for number, token in enumerate(earlier.card.classes)}
    return [numbers.get(token) for token in labels]


def start_weights(earlier: EarlierModel, manifest: Manifest) -> bytes:
    """Return the weights that the trials start from. A new class gets the mean of the earlier classes' weights."""
    space, dimensions, training = manifest.spec.space, manifest.dimensions, manifest.spec.child_training
    genotype, rows = space.canonical(manifest.genotype or ""), earlier_rows(earlier, manifest.task.labels)
    # The axes that count classes are those that grow when the network is built for one class more.
    with torch.random.fork_rng([]):
        wanted, larger = (
            space.module(genotype, dimensions._replace(outputs=dimensions.outputs + extra), training).state_dict()
            for extra in (0, 1)
        )
    stored, misfits = _by_own_names(earlier, manifest, genotype, [*wanted]), []
    for name, tensor in wanted.items():
        found = stored.get(name, tensor if name.endswith("num_batches_tracked") else None)
        for axis, (size, grown) in enumerate(zip(tensor.shape, larger.get(name, tensor).shape, strict=False)):
            if found is not None and size != grown and found.shape[axis : axis + 1] == (len(earlier.card.classes),):
                found = _reordered(found, axis, rows)
        if found is None or found.shape != tensor.shape or not found.isfinite().all():
            misfits.append(name)
        else:
            wanted[name] = found
    if misfits:
        raise InputError(f"the weights of {earlier.name} do not fit its network as it is built now: {some(misfits, 3)}")
    return pack_tensors(wanted)


def _reordered(tensor: Tensor, axis: int, rows: list[int | None]) -> Tensor:
    with_mean = torch.cat([tensor, tensor.float().mean(axis, keepdim=True).to(tensor.dtype)], axis)
    return with_mean.index_select(axis, torch.tensor([tensor.shape[axis] if row is None else row for row in rows]))


def _by_own_names(earlier: EarlierModel, manifest: Manifest, genotype: str, names: list[str]) -> dict[str, Tensor]:
    """Return the earlier weights under the names that they have in training, undoing an export's renaming."""
    space, weights = manifest.spec.space, earlier.weights
    blueprint = space.blueprint(genotype, manifest.dimensions)
    if earlier.is_export and hasattr(blueprint, "exported_name"):
        exported = {blueprint.exported_name(name): name for name in names}
    elif earlier.is_export and not blueprint and not space.has_own_source:
        # torch names a traced parameter or buffer after its path from the exported model.
        exported = {
            f"{kind}_network_" + re.sub("[^a-z0-9]", "_", name.lower()): name for name in names for kind in "pb"
        }
    else:
        return weights
    return {exported[name]: tensor for name, tensor in weights.items() if name in exported}
