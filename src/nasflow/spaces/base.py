"""The search space interface: decisions, genotypes, and the torch module that a genotype stands for."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from nasflow.common.settings import Settings
from nasflow.data.images import Split
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.records.cards import WeightsOrigin
from nasflow.records.metric import Metric
from nasflow.records.trial import StageName
from nasflow.spaces.choices.choice import Choice
from nasflow.spaces.decisions import Decision
from nasflow.tasks.base import Task
from nasflow.tasks.images.task import ImageTask
from nasflow.training.settings import Training

if TYPE_CHECKING:
    from torch import nn


class SearchSpace(Settings, ABC):
    """The base class of search spaces, whose fields are the spec's `space` keys.

    Most subclasses need to define only `decisions`, `decode` and `module`.
    """

    task: ClassVar[type[Task]] = ImageTask
    # The space cannot honour these training keys.
    unused_keys: ClassVar[set[str]] = {
        "feature_distillation",
        "freeze",
        "freeze_statistics",
        "layer_decay",
        "resolution",
    }
    baseline_recipe: ClassVar[dict[str, Any]] = {}  # If this is empty, the baseline gets the winner's settings.
    preparation: ClassVar[str | None] = None  # This names a subclass of `Preparation`, as `module:Class`.
    has_user_code: ClassVar[bool] = False  # Stored code runs only for a user who has chosen to trust it.
    has_own_source: ClassVar[bool] = False  # This is set if `source` gives model.py, whose weights keep their names.

    kind: str

    @property
    def shortlisted(self) -> int:
        """How many of the best children are trained after the search.

        It is 0 unless the space scores its children without training them, as the pretrained space does.
        """
        return 0

    @property
    def test_sizes(self) -> list[tuple[int, int]]:
        """The input sizes that the space's networks choose among, if any. The test split is prepared at each size."""
        return []

    @property
    def is_command(self) -> bool:
        """Whether the user's own command does the training, so that nasflow has no network to build or measure."""
        return False

    @property
    def gpus_for_each_trial(self) -> int | None:
        """How many GPUs a trial needs to itself, or None if the engine decides."""
        return None

    @property
    def user_decisions(self) -> Mapping[str, Choice]:
        """The decisions that the spec's `space.decisions` gives."""
        return {}

    @abstractmethod
    def decisions(self, child: int) -> Sequence[Decision]:
        """List the decisions that make up an architecture.

        `child` is the number of architectures that the strategy proposed before this one, so that a space can grow.
        """

    @abstractmethod
    def decode(self, values: Sequence[int]) -> str:
        """Return the genotype that one value for each decision stands for."""

    def format_genotype(self, genotype: str) -> str:
        """Check a genotype that the user wrote, and return it as `decode` would spell it."""
        return genotype

    def canonical(self, genotype: str) -> str:
        """Return the canonical genotype, which all genotypes of the same network share."""
        return genotype

    def choices_of(self, genotype: str) -> dict[str, Any]:
        """Return the genotype's value for each of the user's decisions that applies to it."""
        return {}

    def without_training(self, genotype: str) -> str:
        """Return the genotype without its choices of training settings, which change neither size nor latency."""
        return genotype

    def own_decisions(self, name: str, choice: Choice) -> dict[str, Choice]:
        """Return the decisions that an entry of `space.decisions` stands for, if it sets a key of this space."""
        raise ValueError(f"the {self.kind} space cannot search {name[:60]!r}; add training keys, such as training.lr")

    def with_choices(self, choices: Mapping[str, Any]) -> Self:
        """Return the space with the keys that `own_decisions` allows set to the chosen values."""
        return self

    def known_networks(self) -> Sequence[Sequence[int]]:
        """List the decision values of networks that are known to be good, from which a strategy may start."""
        return []

    def cheaper_variants(self, values: Sequence[int]) -> Sequence[Sequence[int]]:
        """List the decision values to try, in order, in place of a network that exceeds a limit."""
        return []

    def family(self, genotype: str) -> object:
        """Return a key that similar networks share, so that a shortlist is not filled with near copies."""
        return genotype

    def is_stock(self, genotype: str) -> bool:
        """Check whether a genotype is a published network, unchanged, which a user could take without a search."""
        return False

    def stock_networks(self) -> list[list[str]]:
        """List the genotypes of each published network in the space, from its largest input size down."""
        return []

    def recipes(self, chosen: Collection[str]) -> list[dict[str, Any]]:
        """List the training changes that a shortlist tries, the most likely first. None changes a `chosen` key."""
        return []

    def within_effort(
        self, genotype: str, training: Training, counts: Mapping[Split, int], shares: int, seconds: float | None
    ) -> Training:
        """Return the training with as many epochs as its `shares` of compute buy, if the space decides the epochs.

        A shortlist trial gets one share, and a final training four. `budget.hours` may give a share's `seconds`.
        """
        return training

    def check(self, genotype: str, data: Dimensions) -> None:
        """Raise an InputError if the genotype's network cannot be built for the data."""
        self.blueprint(genotype, data)

    def can_build(self, genotype: str, data: Dimensions) -> bool:
        """Check whether the genotype has a network. Only a user's own function may fail for some choices."""
        return True

    def baseline(self) -> str:
        """Return the genotype of the standard network that the winner is compared with."""
        return self.task.baseline

    def module(self, genotype: str, data: Dimensions, training: Any) -> "nn.Module":
        """Build the untrained network. `training` is an instance of the task's training class."""
        raise InputError(f"the {self.kind} space builds no network")

    def source(self, genotype: str, data: Dimensions) -> str:
        """Return the source of an export's model.py, if `has_own_source` is set."""
        raise NotImplementedError

    def input_size(self, genotype: str, data: Dimensions) -> tuple[int, int] | None:
        """Return the height and width that the network reads, or None if it reads the images as they are stored."""
        return None

    def feature_teacher(self, training: Mapping[str, Any]) -> str | None:
        """Return the genotype of the network whose features a training with these settings is taught, if any."""
        return None

    def weights_origin(self, genotype: str) -> WeightsOrigin | None:
        """Say where the weights that the network inherits came from, for an export's provenance."""
        return None

    def probed_images(self, counts: Mapping[Split, int], data: Dimensions, limit: int | None) -> tuple[int, int]:
        """Return how many training images and how many validation images a probe reads, if `shortlisted` is set."""
        return counts["train"], counts["validation"]

    def blueprint(self, genotype: str, data: Dimensions) -> Any:
        """Describe the network without torch, or return None if the space cannot.

        Drawings and a readable model.py need a blueprint; measuring and exporting a network do not.
        """
        return None

    def size(self, genotype: str, data: Dimensions) -> dict[str, int]:
        """Count the parameters and the multiply-adds for one example, from the blueprint or else from the module."""
        if blueprint := self.blueprint(genotype, data):
            return dict(blueprint.size())
        from nasflow.spaces.module_size import measured

        network = self.module(genotype, data, self.task.training({}))
        return measured(network, self.task.blank_inputs(network, data))[0]

    def latency_terms(self, genotype: str, data: Dimensions) -> Mapping[Hashable, float]:
        """Return quantities of which the network's latency is nearly a weighted sum. Timings give the weights."""
        size = self.size(genotype, data)
        return {"call": 1} | {name: size[name] for name in ("multiply_adds", "convolutions", "params")}

    def latency_samples(self) -> Sequence[str]:
        """List the genotypes whose timings give the weights of `latency_terms`. If none, random ones are timed."""
        return []

    def training_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the space's own defaults for the training keys, given the keys that the spec sets."""
        return {}

    def training_of(self, genotype: str) -> dict[str, Any]:
        """Return the training settings that are part of the genotype."""
        return {}

    def evaluator(self, stage: StageName) -> str:
        """Name the evaluator of a stage's trials."""
        return "training"

    def tuned(self, metric: Metric) -> Metric:
        """Return the task's metric with any settings of the space applied, such as the cell space's `reward_scale`."""
        return metric
