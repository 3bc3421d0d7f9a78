"""The JSON files that describe an export. Keys may be added, but never changed or removed.

docs/guides/model.md and docs/guides/custom.md explain each key.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic cannot check typing.TypedDict before Python 3.12.

# An export has the lowest format that a release must know to give its answers. Format 2 added the intensity scale, and
# format 3 the targets, the operating point and the runtime.
EXPORT_FORMAT = 3
CARD_FILE = "model.json"
ONNX_FILE = "model.onnx"
INT8_FILE = "model.int8.onnx"
SPLITS_FILE = "splits.json"


class Preprocessing(TypedDict, total=False):
    """The steps that turn an image or a text into an exported model's input."""

    channels: int
    height: int
    width: int
    resize: str
    background: str
    scale: float
    orientation: str
    intensity: list[float]
    decoder: int
    unit: str
    line_end: str
    unknown: str
    scored_streams: int


class ModelInterface(TypedDict):
    """The inputs and outputs of an exported model."""

    task: str
    classes: list[str]
    vocabulary: NotRequired[list[str]]
    inputs: dict[str, list[str | int]]
    outputs: dict[str, list[str | int]]
    preprocessing: Preprocessing


class ModelScores(TypedDict):
    """The scores of an exported model."""

    metric: str
    validation: float | None
    test: float | None
    test_interval: NotRequired[list[float] | None]
    constant: NotRequired[float | None]
    operating_point: NotRequired[dict[str, Any]]


class DataOrigin(TypedDict):
    """The data that an exported model was trained on."""

    source: str
    fingerprint: str
    train: int
    validation: int
    test: int
    mean: NotRequired[list[float]]
    std: NotRequired[list[float]]
    flip: NotRequired[bool]
    vocabulary: NotRequired[int]


class WeightsOrigin(TypedDict):
    """The pretrained weights that an exported model started from."""

    backbone: str
    source: str
    licence: str | None
    sha256: str
    build: NotRequired[dict[str, Any]]


class Provenance(TypedDict):
    """The search and the trial that an exported model came from."""

    search: str
    trial: int
    stage: str
    seed: int
    space: dict[str, Any]
    training: dict[str, Any]
    data: DataOrigin
    weights: NotRequired[WeightsOrigin]
    teacher: NotRequired[str]
    feature_teacher: NotRequired[WeightsOrigin]
    started_from: NotRequired[str]
    recipe: NotRequired[dict[str, Any]]
    settings: NotRequired[dict[str, dict[str, Any]]]
    leaks: NotRequired[list[str]]
    class_weights: NotRequired[dict[str, float] | Literal["balanced"]]
    confusion_costs: NotRequired[dict[str, dict[str, float]]]
    recall: NotRequired[dict[str, float]]
    exported_by: dict[str, str]


class Quantised(TypedDict):
    """The measurements of model.int8.onnx. The float model is timed beside it, on the same machine."""

    recipe: str
    agreement: NotRequired[float]
    validation: float
    test: float
    test_interval: NotRequired[list[float]]
    latency_ms: float
    float_latency_ms: float
    timed_on: str
    calibration: NotRequired[dict[str, Any]]  # These keys replace the card's own if this file is run.


class RuntimeChoice(TypedDict):
    """The runtime, the precision and the files that `predict` runs, and that the scores are those of."""

    name: str
    precision: str
    files: list[str]
    recipe: NotRequired[str]


class ModelCard(ModelInterface):
    """The contents of model.json."""

    format: int
    genotype: str
    canonical: NotRequired[str]
    choices: dict[str, Any]
    params: int
    multiply_adds: int
    temperature: NotRequired[float]
    target: NotRequired[dict[str, Any]]
    runtime: NotRequired[RuntimeChoice]
    unknown: NotRequired[dict[str, Any]]
    latency_ms: NotRequired[float]
    timed_on: NotRequired[str]
    int8: NotRequired[Quantised]
    scores: ModelScores
    warnings: NotRequired[list[str]]
    provenance: Provenance
    sha256: NotRequired[dict[str, str]]


class CommandCard(TypedDict):
    """The contents of nasflow-trial.json, which an export puts beside the output of a command."""

    search: str
    trial: int
    genotype: str
    choices: dict[str, Any]
    training: dict[str, Any]
    metric: str
    goal: str
    score: float | None
    metrics: dict[str, float]
    files: list[str]
    sha256: NotRequired[dict[str, str]]
