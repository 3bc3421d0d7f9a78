"""Probing and fine-tuning the networks of the pretrained space."""

import hashlib
from collections.abc import Callable, Hashable
from copy import deepcopy
from functools import cache, partial
from typing import Any

import psutil
import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from nasflow.data.images import Split
from nasflow.data.prepared.split_files import Examples, test_split_at
from nasflow.errors import StoreError
from nasflow.records.trial import Trial
from nasflow.search.manifest import Manifest
from nasflow.spaces.pretrained.cpu_convolutions import use_cpu_convolutions
from nasflow.spaces.pretrained.features import SharedFeatures
from nasflow.spaces.pretrained.finishing import Finisher
from nasflow.spaces.pretrained.genotype import Genotype
from nasflow.spaces.pretrained.network import Model, backbone_network
from nasflow.spaces.pretrained.space import PretrainedSpace
from nasflow.spaces.pretrained.teacher_maps import TeacherPass, most_taught
from nasflow.spaces.pretrained.teaching import FeatureTeacher
from nasflow.store.base import Store
from nasflow.targets.ridge import Regression
from nasflow.tasks.images.task import ImageTask
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.precision import feature_precision, is_like_mobilenet
from nasflow.training.trainable import DivergedError, Trainable
from nasflow.training.weights import unpack_weights
from nasflow.worker.trainer import NO_HOOKS, Fitted, Trainer
from nasflow.worker.training_evaluator import TrainingEvaluator

# Backbone activations are cached for later probes to reuse. The smaller of these two limits bounds the cache.
MAX_CACHE_BYTES = 2**29
MAX_CACHE_RAM_FRACTION = 0.05


class FineTuner(Trainer):
    """A trainer that scores children by a linear probe, and starts every training from that probe's classifier."""

    space: PretrainedSpace
    task: ImageTask
    max_validations = 4

    def __init__(
        self, manifest: Manifest, read: Callable[[Split], Examples], store: Store, device: torch.device
    ) -> None:
        super().__init__(manifest.spec.space, manifest.task, read, device, manifest.metric, manifest.spec.latency)
        self.store, self.backbone = store, cache(self._load_backbone)
        room = min(MAX_CACHE_BYTES, int(MAX_CACHE_RAM_FRACTION * psutil.virtual_memory().total))
        self.shared = SharedFeatures(room, store)

    def load_inputs(self, trial: Trial) -> None:
        if not trial.start_weights:
            self.backbone(Genotype.parse(trial.canonical).backbone)
        super().load_inputs(trial)

    def trainable(
        self, genotype: str, settings: Any, hooks: CheckpointHooks = NO_HOOKS, has_start: bool = False
    ) -> Trainable:
        if has_start:
            network = self.space.module(genotype, self.task.dimensions, settings)
        else:
            network, _, _ = self.probed(genotype, settings, hooks)
        network.freeze(settings.freeze, settings.freeze_statistics)
        if self.device.type == "cpu":
            use_cpu_convolutions(network)
        return self._with_data(network, genotype, settings)

    def _with_data(self, network: Model, genotype: str, settings: Any) -> Trainable:
        def splits(split: Split) -> Any:
            size = self.space.training_size(genotype, settings) if split == "train" else network.input_size
            return self.on_device(self.test_split(genotype) if split == "test" else split).unnormalised(size)

        return self.task.trainable(network, splits, settings, self.metric)

    def scorer(self, trainable: Any, hooks: CheckpointHooks) -> Callable[[bool], float]:
        images = self.on_device("train").unnormalised(trainable.model.input_size)
        count, _ = self.space.probed_images(self.task.counts, self.task.dimensions, trainable.settings.limit)
        settings, teacher = trainable.settings, None
        if genotype := self.space.feature_teacher(settings.model_dump()):
            teacher = FeatureTeacher(self._teachers_maps(genotype, settings, hooks), settings)
        return Finisher(trainable, images, count, self.metric, hooks.pulse, teacher)

    def _teachers_maps(self, genotype: str, settings: Any, hooks: CheckpointHooks) -> Tensor:
        arguments = self.space.model_arguments(genotype, self.task.dimensions)
        images = self.on_device("train").unnormalised(arguments["input_size"])
        teacher = TeacherPass(self.space.parsed(genotype), partial(self._pretrained, genotype), images, settings, hooks)
        return teacher.maps(min(len(images), settings.limit or len(images), most_taught(arguments)), self.shared)

    def _pretrained(self, genotype: str) -> Model:
        """Build a network with its backbone's weights, on the device and ready to be run."""
        backbone = deepcopy(self.backbone(Genotype.parse(genotype).backbone))
        network = Model(backbone, **self.space.model_arguments(genotype, self.task.dimensions))
        network.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def probed(self, genotype: str, settings: Any, hooks: CheckpointHooks = NO_HOOKS) -> tuple[Model, Tensor, Tensor]:
        """Build a network with its pretrained weights and a fitted classifier.

        Return the network with the labels and the outputs of the probe's validation images. Batch norm keeps its
        pretrained statistics, which give better features than new ones do even after blocks are dropped.
        """
        parsed, dimensions, network = self.space.parsed(genotype), self.task.dimensions, self._pretrained(genotype)
        splits: tuple[Split, Split] = "train", "validation"
        counts = self.space.probed_images(self.task.counts, dimensions, settings.limit)
        # Each split is stored in a stratified order, so its first images have the classes in proportion.
        train, validation = (
            self._features(network, parsed, split, count, settings, hooks)
            for split, count in zip(splits, counts, strict=True)
        )
        if not (train.isfinite().all() and validation.isfinite().all()):
            raise DivergedError("the network's features are not finite")
        labels = self.on_device("train").labels[: len(train)].to(self.device)
        head = self.task.target.fit_head(Regression(train, hooks.pulse), labels)
        network.put_head(head.mean, head.std, head.weight, head.bias)
        return network, self.on_device("validation").labels[: len(validation)], head.outputs(validation)

    def _features(
        self, network: Model, genotype: Genotype, split: Split, count: int, settings: Any, hooks: CheckpointHooks
    ) -> Tensor:
        """Return the features of a split's first `count` images."""
        images = self.on_device(split).unnormalised(network.input_size)

        def inputs(rows: slice) -> Tensor:
            prepared: Tensor = images.prepared(images.pixels[:count][rows].to(self.device), settings, at_random=False)
            return prepared

        # A MobileNet gains little from bfloat16, whereas ConvNeXt runs three times as fast on a CPU that has it.
        # Validation images stay in float32, so that a probe's score is that of the model that would ship.
        is_mixed = split == "train" and not is_like_mobilenet(network)
        precision = feature_precision(settings, self.device) if is_mixed else None
        # Each stage's output is cached under a key that describes the network up to that stage. The key includes
        # whatever changes the floating-point rounding.
        rounding = precision, self.device.type, torch.get_num_threads()
        cache_keys: list[Hashable] = [
            (genotype._replace(kept=genotype.kept[:stages]), split, count, *rounding)
            for stages in range(1, len(genotype.kept) + 1)
        ]
        with torch.autocast(self.device.type, precision, enabled=precision is not None):
            return self.shared.features(network, cache_keys, inputs, count, hooks)

    def ready_model(self, trial: Trial, hooks: CheckpointHooks) -> Fitted | None:
        """Return a probe, or the stored model of the short training that the trial promotes."""
        settings, key = self.task.training(trial.training), trial.promotion and trial.promotion.weights
        if weights := unpack_weights(self.store.get(key) or b"") if key else None:
            network, score = self.space.module(trial.canonical, self.task.dimensions, settings), None
            network.load_state_dict(weights)
        elif self._is_probe(trial):
            network, labels, outputs = self.probed(trial.canonical, settings, hooks)
            in_units = self.task.target.in_units(outputs.cpu().numpy())
            score = self.task.target.validation_score(self.metric.name, in_units, labels.cpu().numpy())
        else:
            return None
        network.register_forward_pre_hook(lambda *_: hooks.pulse())
        trainable = self._with_data(network, trial.canonical, settings)
        return Fitted(trainable, trainable.score("validation") if score is None or trial.is_final else score)

    def test_split(self, genotype: str) -> Split:
        """Name the copy of the test split that has the genotype's image size, or the plain split if there is none."""
        return test_split_at(self.space.pins.sizes[Genotype.parse(genotype).size]) if self.space.test_sizes else "test"

    def _is_probe(self, trial: Trial) -> bool:
        return trial.promotion.is_probe if trial.promotion else trial.is_search and bool(self.space.shortlisted)

    def _load_backbone(self, label: str) -> nn.Module:
        pinned = self.space.pins.backbones[label]
        content = self.store.get(pinned.key) or b""
        if hashlib.sha256(content).hexdigest() != pinned.sha256:
            raise StoreError(f"the search's {pinned.key} is missing or damaged; delete it and run again")
        backbone: nn.Module = backbone_network(pinned.architecture, pinned.arguments)
        backbone.load_state_dict(safetensors.load(content), strict=False)  # the file also holds an unused classifier
        return backbone


class PretrainedEvaluator(TrainingEvaluator):
    """Probes the children of the pretrained space, and fine-tunes the trials of the later stages."""

    @staticmethod
    def make_trainer(
        manifest: Manifest, read: Callable[[Split], Examples], store: Store, device: torch.device
    ) -> Trainer:
        return FineTuner(manifest, read, store, device)
