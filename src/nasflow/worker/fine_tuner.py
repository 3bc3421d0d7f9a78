"""Probing and fine-tuning the networks of the pretrained space."""

import hashlib
import time
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any

import psutil
import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from nasflow.data.images import Split
from nasflow.data.split_files import Examples, test_split_at
from nasflow.errors import StoreError
from nasflow.records.curve import CurvePoint
from nasflow.records.trial import Result, Trial
from nasflow.search.manifest import Manifest
from nasflow.spaces.pretrained.features import SharedFeatures, retake_statistics
from nasflow.spaces.pretrained.genotype import Genotype
from nasflow.spaces.pretrained.network import Model, backbone_network
from nasflow.spaces.pretrained.ridge import fit_head
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.tasks.images.distillation import Distillation
from nasflow.tasks.images.task import ImageTask
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.trainable import DivergedError, Trainable
from nasflow.training.weights import pack_tensors
from nasflow.worker.trainer import NO_HOOKS, Trainer

# Backbone activations are cached for later probes to reuse. The smaller of these two limits bounds the cache.
MAX_CACHE_BYTES = 2**29
MAX_CACHE_RAM_FRACTION = 0.05


class FineTuner(Trainer):
    """A trainer that scores children by a linear probe, and starts every training from that probe's classifier."""

    space: PretrainedSpace
    task: ImageTask

    def __init__(
        self,
        manifest: Manifest,
        read: Callable[[Split], Examples],
        read_object: Callable[[str], bytes | None],
        device: torch.device,
    ) -> None:
        super().__init__(manifest.spec.space, manifest.task, read, device, manifest.metric)
        self.read_object, self.backbone = read_object, cache(self._load_backbone)
        self.shared = SharedFeatures(min(MAX_CACHE_BYTES, int(MAX_CACHE_RAM_FRACTION * psutil.virtual_memory().total)))

    def load_inputs(self, trial: Trial) -> None:
        genotype = Genotype.parse(trial.canonical)
        if not trial.start_weights:
            self.backbone(genotype.backbone)
        if trial.is_final:
            self.on_device(self._test_split(genotype))

    def trainable(
        self, genotype: str, settings: Any, hooks: CheckpointHooks = NO_HOOKS, has_start: bool = False
    ) -> Trainable:
        if has_start:
            network = self.space.module(genotype, self.task.dimensions, settings)
        else:
            network, _, _ = self.probed(genotype, settings, hooks)
        network.freeze(settings.freeze)
        test = self._test_split(Genotype.parse(genotype))

        def splits(split: Split) -> Any:
            return self.on_device(test if split == "test" else split).unnormalised(network.input_size)

        return self.task.trainable(network, splits, settings, self.metric)

    def probed(self, genotype: str, settings: Any, hooks: CheckpointHooks = NO_HOOKS) -> tuple[Model, Tensor, Tensor]:
        """Build a network with its pretrained weights, recomputed batch-norm statistics and a fitted classifier.

        Return the network with the labels and the logits of the probe's validation images.
        """
        parsed, dimensions = Genotype.parse(genotype), self.task.dimensions
        network = Model(deepcopy(self.backbone(parsed.backbone)), **self.space.model_arguments(genotype, dimensions))
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        train, validation = (
            self.on_device(split).unnormalised(network.input_size) for split in ("train", "validation")
        )
        train_count, validation_count = self.space.probed_images(self.task.counts, dimensions, settings.limit)
        # Each split is stored in a stratified order, so its first images have the classes in proportion.
        train_labels, validation_labels = train.labels[:train_count], validation.labels[:validation_count]

        def images(rows: slice) -> Tensor:
            """Return a slice of the probe's images, in which the validation images follow the training images."""
            validation_rows = slice(max(0, rows.start - train_count), max(0, rows.stop - train_count))
            pixels = torch.cat(
                [
                    train.pixels[:train_count][rows].to(self.device),
                    validation.pixels[:validation_count][validation_rows].to(self.device),
                ]
            )
            inputs: Tensor = train.prepared(pixels, settings, at_random=False)
            return inputs

        retake_statistics(network, images, train_count, hooks.pulse)
        # Each stage's output is cached under a key that describes the network up to that stage. The key includes the
        # thread count, which changes the floating-point rounding.
        cache_keys = [
            (parsed._replace(kept=parsed.kept[:stages]), train_count, torch.get_num_threads())
            for stages in range(1, len(parsed.kept) + 1)
        ]
        features = self.shared.features(network, cache_keys, images, train_count + validation_count, hooks.pulse)
        if not features.isfinite().all():
            raise DivergedError("the network's features are not finite")
        head = fit_head(features[:train_count], train_labels.to(self.device), dimensions.outputs, hooks.pulse)
        network.feature_mean, network.feature_std = head.mean, head.std
        network.classifier.load_state_dict({"weight": head.weight, "bias": head.bias})
        return network, validation_labels, head.logits(features[train_count:])

    def _evaluate(
        self,
        trial: Trial,
        result: Result,
        on_epoch: Callable[[CurvePoint], None],
        hooks: CheckpointHooks,
        start: dict[str, Tensor] | None,
        distillation: Distillation | None,
    ) -> bytes | None:
        if not (trial.is_search and self.space.shortlisted):
            return super()._evaluate(trial, result, on_epoch, hooks, start, distillation)
        started = time.perf_counter()
        network, labels, logits = self.probed(trial.canonical, self.task.training(trial.training), hooks)
        score = self.task.confusion(logits.cpu().numpy(), labels.cpu().numpy()).score(self.metric.name, self.task.costs)
        result.params = sum(weights.numel() for weights in network.parameters())
        result.state, result.score, result.train_seconds = "succeeded", score, time.perf_counter() - started
        return pack_tensors(network.state_dict()) if self.metric.beats(score, trial.to_beat) else None

    def _test_split(self, genotype: Genotype) -> Split:
        """Name the copy of the test split that has the genotype's image size, or the plain split if there is none."""
        return test_split_at(self.space.pins.sizes[genotype.size]) if self.space.test_sizes else "test"

    def _load_backbone(self, label: str) -> nn.Module:
        pinned = self.space.pins.backbones[label]
        content = self.read_object(pinned.key) or b""
        if hashlib.sha256(content).hexdigest() != pinned.sha256:
            raise StoreError(f"the search's {pinned.key} is missing or damaged; delete it and run again")
        backbone: nn.Module = backbone_network(pinned.architecture, pinned.arguments)
        backbone.load_state_dict(safetensors.load(content), strict=False)  # the file also holds an unused classifier
        return backbone
