"""The pretrained space, which chooses a backbone, an input size, how many stages to keep, and each stage's depth."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from math import ceil, prod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, cast

from pydantic import Field, ValidationInfo, field_validator

from nasflow.common.settings import STORED
from nasflow.data.images import Split
from nasflow.data.shapes import Dimensions
from nasflow.errors import InputError
from nasflow.records.cards import WeightsOrigin
from nasflow.records.trial import StageName
from nasflow.spaces.base import SearchSpace
from nasflow.spaces.decisions import Decision
from nasflow.spaces.pretrained.effort import image_seconds, with_affordable_epochs
from nasflow.spaces.pretrained.genotype import MAX_SIZE, MIN_SIZE, Genotype
from nasflow.spaces.pretrained.pinned import Backbone, Block, Pinned, label_of
from nasflow.training.settings import Training

if TYPE_CHECKING:
    from nasflow.spaces.pretrained.network import Model

CUTS = (2, 3, 4)  # the options for the cut, which is the number of the backbone's stages that are kept
DEPTHS = (1 / 3, 2 / 3, 1)  # the options for the fraction of a stage's blocks that is kept
# With many classes, `probe_limit` is raised to this many training images per class, up to MAX_RAISED_PROBE_LIMIT.
MIN_PROBED_PER_CLASS = 20
MAX_RAISED_PROBE_LIMIT = 20_000
MIN_PROBED_VALIDATION = 2000  # a probe is scored on at least this many validation images, if the split has them
# These are the default training settings for fine-tuning. docs/guides/pretrained.md says how they were chosen.
RECIPE = {"batch_size": 32, "crop": 0.35, "shift": 0, "label_smoothing": 0.1, "weight_decay": 0.02}
RECIPE |= {"freeze": 1, "layer_decay": 0.9, "resolution": 0.8}
NOMINAL_EPOCHS = 3  # These count only where compute does not decide the epochs, as for children that are trained.
MIN_TRAINING_SIDE = 64  # `resolution` shrinks no crop below this many pixels.
RATES = {"adamw": 2e-3, "adam": 2e-3, "sgd": 0.01}  # the default learning rate for each optimiser


class PretrainedSpace(SearchSpace):
    """A space of pretrained networks that are made cheaper by dropping stages and blocks and by shrinking the input."""

    unused_keys: ClassVar = {"whiten", "upsample", "bn_epsilon"}
    baseline_recipe: ClassVar = {"freeze": 0, "layer_decay": 1, "resolution": 1, "flip": True}
    preparation: ClassVar = "nasflow.spaces.pretrained.preparation:PretrainedPreparation"
    has_own_source: ClassVar = True

    kind: Literal["pretrained"] = "pretrained"
    backbones: list[Annotated[str, Field(min_length=1)]] | None = Field(None, min_length=1, max_length=32)
    sizes: list[Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)]] | None = Field(None, min_length=1, max_length=16)
    shortlist: int = Field(3, ge=1, le=256)
    probe_limit: int = Field(2000, ge=2)
    pinned: Pinned | None = None  # filled in when the search starts

    @field_validator("backbones", "sizes", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given

    @field_validator("backbones")
    @classmethod
    def _check_labels(cls, names: list[str] | None) -> list[str] | None:
        if names and len(set(map(label_of, names))) < len(names):
            raise ValueError("two backbones have the same name; list each once, and give each folder its own name")
        return names

    @field_validator("pinned", mode="before")
    @classmethod
    def _refuse_from_users(cls, pinned: Any, info: ValidationInfo) -> Any:
        if pinned is not None and info.context != STORED:
            raise ValueError("nasflow fills in this key; remove it")
        return pinned

    @property
    def pins(self) -> Pinned:
        assert self.pinned, "the search has not been planned"
        return self.pinned

    @property
    def shortlisted(self) -> int:
        return self.shortlist

    @property
    def test_sizes(self) -> list[tuple[int, int]]:
        return [] if self.pins.input_size else list(self.pins.sizes.values())

    def decisions(self, child: int) -> list[Decision]:
        return [
            Decision("backbone", len(self.pins.searched), 0),
            Decision("size", len(self.pins.sizes), 1),
            Decision("cut", len(CUTS), 2),
            *(Decision(f"stage{stage}.depth", len(DEPTHS), 2 + stage) for stage in range(1, max(CUTS) + 1)),
        ]

    def decode(self, values: Sequence[int]) -> str:
        backbone, size, cut, *depths = values
        label, sides = self.pins.searched[backbone], list(self.pins.sizes)[: size + 1]
        stages = self.pins.backbones[label].stages[sides[0]][: CUTS[cut]]
        kept = tuple(_leading_blocks(stage, DEPTHS[depth]) for stage, depth in zip(stages, depths, strict=False))
        return self._largest_affordable(label, sides, kept)

    def format_genotype(self, genotype: str) -> str:
        return str(Genotype.parse(genotype))

    def canonical(self, genotype: str) -> str:
        return str(self.parsed(genotype))

    def parsed(self, genotype: str) -> Genotype:
        """Parse a genotype, and give a whole backbone a bit for each of its blocks."""
        parsed = Genotype.parse(genotype)
        return parsed if parsed.kept else self.whole(parsed.backbone, parsed.size)

    def whole(self, label: str, side: int) -> Genotype:
        stages = next(iter(self.pins.backbones[label].stages.values()))
        return Genotype(label, side, tuple("1" * len(stage) for stage in stages))

    def known_networks(self) -> list[list[int]]:
        """List each whole backbone at the largest size."""
        whole = [len(self.pins.sizes) - 1, len(CUTS) - 1, *[DEPTHS.index(1)] * max(CUTS)]
        return [[backbone, *whole] for backbone in range(len(self.pins.searched))]

    def stock_networks(self) -> list[list[str]]:
        if not self.pinned:  # A pipeline's size is first estimated before the backbones are chosen.
            return []
        sides = list(self.pins.sizes)
        within = [sides[:count] for count in range(len(sides), 0, -1)]
        wholes = [self.whole(label, sides[0]) for label in self.pins.searched]
        return [[self._largest_affordable(label, each, kept) for each in within] for label, _, kept in wholes]

    def cheaper_variants(self, values: Sequence[int]) -> list[list[int]]:
        """List the same blocks at each smaller size, and then ever fewer blocks at the smallest size."""
        backbone, size, cut, *depths = values
        smaller = [[backbone, each, cut, *depths] for each in reversed(range(size))]
        return smaller + [[backbone, 0, cut, *(min(depth, most) for depth in depths)] for most in (1, 0)]

    def family(self, genotype: str) -> object:
        backbone, _, kept = self.parsed(genotype)
        return backbone, len(kept)

    def is_stock(self, genotype: str) -> bool:
        parsed = self.parsed(genotype)
        return parsed == self.whole(parsed.backbone, parsed.size)

    def check(self, genotype: str, data: Dimensions) -> None:
        self.blocks(self.parsed(genotype))

    def size(self, genotype: str, data: Dimensions) -> dict[str, int]:
        blocks = self.blocks(self.parsed(genotype))
        head_weights = blocks[-1].features * data.outputs
        return {
            "params": sum(block.params for block in blocks) + head_weights + data.outputs,
            "convolutions": sum(block.convolutions for block in blocks),
            "conv_weights": sum(block.conv_weights for block in blocks),
            "multiply_adds": sum(block.multiply_adds for block in blocks) + head_weights,
        }

    def latency_terms(self, genotype: str, data: Dimensions) -> Mapping[Hashable, float]:
        """Count each stage's multiply-adds and weights separately, since stages and backbones differ in efficiency."""
        label, side, kept = self.parsed(genotype)
        terms = Counter[Hashable]({label: 1})
        for number, (stage, bits) in enumerate(zip(self.pins.backbones[label].stages[side], kept, strict=False)):
            for block, bit in zip(stage, bits, strict=True):
                terms[label, number, "multiply_adds"] += int(bit) * block.multiply_adds
                terms[label, number, "params"] += int(bit) * block.params
        return terms

    def latency_samples(self) -> list[str]:
        """List each backbone cut after each of its stages, at the smallest size and at the largest."""
        sides = list(self.pins.sizes)
        samples = []
        for label in self.pins.searched:
            whole = self.whole(label, sides[0]).kept
            for cut in range(1, len(whole) + 1):
                samples += [self._largest_affordable(label, each, whole[:cut]) for each in (sides[:1], sides)]
        return list(dict.fromkeys(samples))

    def blocks(self, genotype: Genotype) -> list[Block]:
        """Return the blocks that a genotype keeps, or raise an InputError if its backbone has no such blocks."""
        stages = self.pins.backbones[genotype.backbone].stages[genotype.size]
        form = ["".join("?" if block.is_optional else "1" for block in stage) for stage in stages]
        fits = len(genotype.kept) <= len(form) and all(
            len(bits) == len(allowed) and ("0", "1") not in zip(bits, allowed, strict=True)
            for bits, allowed in zip(genotype.kept, form, strict=False)
        )
        if not fits:
            raise InputError(
                f"the blocks of {genotype.backbone} are {'-'.join(form)}, where each ? is 0 or 1; "
                "give its first stages in that form"
            )
        every_block = (block for stage in stages for block in stage)
        return [block for block, bit in zip(every_block, "".join(genotype.kept), strict=False) if bit == "1"]

    def backbone_of(self, genotype: str) -> Backbone:
        return self.pins.backbones[Genotype.parse(genotype).backbone]

    def model_arguments(self, genotype: str, data: Dimensions) -> dict[str, Any]:
        """Return the arguments of `Model`, apart from the backbone, as plain data."""
        parsed = self.parsed(genotype)
        backbone, size = self.pins.backbones[parsed.backbone], self.pins.sizes[parsed.size]
        return {
            "kept": parsed.kept,
            "input_size": self.input_size(genotype, data),
            "backbone_size": backbone.own_size(size),
            "mean": backbone.mean,
            "std": backbone.std,
            "features": self.blocks(parsed)[-1].features,
            "classes": data.outputs,
            "keeps_bottleneck": backbone.keeps_bottleneck,
        }

    def module(self, genotype: str, data: Dimensions, training: Any) -> "Model":
        from nasflow.spaces.pretrained.network import Model, backbone_network

        backbone = self.backbone_of(genotype)
        return Model(
            backbone_network(backbone.architecture, backbone.arguments), **self.model_arguments(genotype, data)
        )

    def source(self, genotype: str, data: Dimensions) -> str:
        from nasflow.spaces.pretrained.source import model_source

        return model_source(genotype, self.backbone_of(genotype), self.model_arguments(genotype, data))

    def input_size(self, genotype: str, data: Dimensions) -> tuple[int, int]:
        return self.pins.input_size or self.pins.sizes[Genotype.parse(genotype).size]

    def weights_origin(self, genotype: str) -> WeightsOrigin:
        backbone = self.backbone_of(genotype)
        build = backbone.model_dump(mode="json", exclude={"name", "source", "licence", "sha256", "stages"})
        return {
            "backbone": backbone.name,
            "source": backbone.source,
            "licence": backbone.licence,
            "sha256": backbone.sha256,
            "build": build | {"size": [*self.pins.sizes[Genotype.parse(genotype).size]]},
        }

    def probed_images(self, counts: Mapping[Split, int], data: Dimensions, limit: int | None) -> tuple[int, int]:
        most = max(self.probe_limit, min(MAX_RAISED_PROBE_LIMIT, MIN_PROBED_PER_CLASS * data.outputs))
        return min(counts["train"], most, limit or most), min(counts["validation"], max(most, MIN_PROBED_VALIDATION))

    def feature_teacher(self, training: Mapping[str, Any]) -> str | None:
        """Return the whole backbone with the most parameters, at its largest size. No limit of the spec applies."""
        if not training.get("feature_distillation"):
            return None
        sides = list(self.pins.sizes)
        wholes = (self.whole(label, sides[0]) for label in self.pins.searched)
        label, _, kept = max(wholes, key=lambda whole: sum(block.params for block in self.blocks(whole)))
        return self._largest_affordable(label, sides, kept)

    def baseline(self) -> str:
        """Return the first whole backbone, for a search that probes no stock network."""
        return self.stock_networks()[0][0]

    def training_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        optimiser = given.get("optimiser", "adamw")
        epochs = NOMINAL_EPOCHS
        # A step schedule assumes the general default number of epochs, not the few that fine-tuning uses.
        if given.get("decay_epoch") or given.get("decay_every"):
            epochs = Training.model_fields["epochs"].default
        return RECIPE | {"epochs": epochs, "optimiser": optimiser, "lr": RATES[optimiser]}

    def recipes(self, chosen: Collection[str]) -> list[dict[str, Any]]:
        changes: list[dict[str, Any]] = [
            {"flip": True, "crop": 0.2, "feature_distillation": 20},
            # This suits views from above, and labels of which the teacher knows little.
            {"flip": True, "flip_vertical": True, "feature_distillation": 4},
            {"crop": 0.9, "feature_distillation": 4},  # This suits labels that depend on a direction or a position.
        ]
        return [{key: value for key, value in each.items() if key not in chosen} for each in changes]

    def training_size(self, genotype: str, training: Any) -> tuple[int, int]:
        """Return the size of the crops that a network trains on. Only convolutional families take smaller ones."""
        parsed, backbone = Genotype.parse(genotype), self.backbone_of(genotype)
        height, width = backbone.own_size(self.pins.sizes[parsed.size])
        if backbone.patch or backbone.fixed_size or len(self.whole(parsed.backbone, 0).kept) == 1:
            return height, width
        scale = max(training.resolution, min(1, MIN_TRAINING_SIDE / min(height, width)))
        return round(height * scale), round(width * scale)

    def within_effort(
        self, genotype: str, training: Any, counts: Mapping[Split, int], shares: int, seconds: float | None
    ) -> Training:
        if not self.pins.decides_epochs:
            return cast(Training, training)
        label, side, kept = self.parsed(genotype)
        backbone, pixels = self.pins.backbones[label], prod(self.training_size(genotype, training))
        shrink = pixels / prod(backbone.own_size(self.pins.sizes[side]))
        stages = [
            int(shrink * sum(int(bit) * block.multiply_adds for block, bit in zip(stage, bits, strict=True)))
            for stage, bits in zip(backbone.stages[side], kept, strict=False)
        ]
        each = image_seconds(stages, pixels, min(training.freeze, len(kept) - 1))
        return with_affordable_epochs(training, each, counts["train"], shares, seconds, self.pins.on_gpu)

    def evaluator(self, stage: StageName) -> str:
        return "pretrained"

    def _largest_affordable(self, backbone: str, sides: list[int], kept: tuple[str, ...]) -> str:
        """Return the genotype at the largest of `sides` within the limit on multiply-adds, or else at the smallest."""
        for side in reversed(sides):
            genotype, most = Genotype(backbone, side, kept), self.pins.max_multiply_adds
            if most is None or sum(block.multiply_adds for block in self.blocks(genotype)) <= most:
                break
        return str(genotype)


def _leading_blocks(stage: list[Block], share: float) -> str:
    """Return the bits that keep a share of a stage's blocks: the required blocks, then the first optional blocks."""
    optional_count = ceil(share * len(stage)) - sum(not block.is_optional for block in stage)
    kept = [position for position, block in enumerate(stage) if block.is_optional][: max(0, optional_count)]
    return "".join("0" if block.is_optional and position not in kept else "1" for position, block in enumerate(stage))
