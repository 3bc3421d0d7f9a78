"""The JSON that the commands print and the Python interface returns. Keys may be added, but never changed or removed.

docs/commands.md and docs/model.md explain each key.
"""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic cannot check typing.TypedDict before Python 3.12.


class Leader(TypedDict):
    """The best architecture of a search or of one strategy."""

    genotype: str
    validation: float
    strategy: str


class Generation(TypedDict):
    """Statistics of the scores in one generation of a genetic strategy."""

    generation: int
    children: int
    max: float | None
    min: float | None
    mean: float | None
    median: float | None
    std: float | None
    best: str | None


class Standing(TypedDict):
    """The progress of one strategy."""

    name: str
    children: int
    best: Leader | None
    top: dict[str, float | None]
    generations: list[Generation]


class TrialCounts(TypedDict):
    """The number of trials in each state."""

    planned: int
    done: int
    succeeded: int
    stopped: int
    failed: int
    unfinished: int


class DataSummary(TypedDict):
    """The classes or the vocabulary, and the size of each split."""

    classes: list[str]
    unit: NotRequired[str]
    vocabulary: NotRequired[int]
    train: int
    validation: int
    test: int


class FinalScores(TypedDict):
    """The outcome of a final training."""

    genotype: str
    validation: float | None
    test: float | None
    params: int | None
    train_seconds: float
    latency_ms: float | None


class Winner(FinalScores):
    """A final model of a finished search."""

    bits_per_character: NotRequired[dict[str, float | None]]
    training: dict[str, Any]
    trial: int
    model: str
    cost: float | None
    teacher: str | None


class Baseline(FinalScores):
    """The standard network that the winner is compared with."""

    error: str | None


class Status(TypedDict):
    """The output of `status`, `run` and `train`."""

    name: str
    state: str
    waiting: list[str]
    stage: str | None
    trials: TrialCounts
    metric: str
    strategies: list[Standing]
    data: DataSummary
    train_seconds: float
    best: Leader | None
    winner: Winner | None
    winners: list[Winner]
    objective: str | None
    timed_on: str | None
    baseline: Baseline | None
    error: str | None


class Epoch(TypedDict):
    """One point of a learning curve."""

    epoch: int
    loss: float
    validation: float | None


class TrialRow(TypedDict):
    """One row of `trials`."""

    id: int
    stage: str
    strategy: str
    child: int
    genotype: str
    canonical: str
    repeat: int
    seed: int
    training: dict[str, Any]
    reuses: int | None
    notes: dict[str, float]
    cutoffs: dict[int, float | None]
    to_beat: float | None
    state: str
    score: float | None
    test: float | None
    error: str | None
    log: str | None
    train_seconds: float | None
    params: int | None
    device: str | None
    threads: int | None
    curve: list[Epoch] | None
    cost: float | None
    latency_ms: float | None
    timed_on: str | None


class Description(TypedDict):
    """The output of `describe`."""

    genotype: str
    canonical: str
    params: int
    convolutions: int
    conv_weights: int
    multiply_adds: int
    hidden: NotRequired[int]
    cell_weights: NotRequired[int]
    latency_ms: NotRequired[float]
    timed_on: NotRequired[str]


class StageEstimate(TypedDict):
    """The estimated cost of one stage."""

    stage: str
    trials: int
    worker_hours: float


class Estimate(TypedDict):
    """The output of `run --dry-run`."""

    device: str
    workers: int
    hours: float
    parallel: int
    hours_at_parallel: float
    stages: list[StageEstimate]


class Preset(TypedDict):
    """One row of `presets`."""

    name: str
    description: str
    spec: str


class Submitted(TypedDict):
    """The output of `submit`. With `--wait`, the output also has the keys of `Status`."""

    search: str
    page: str | None
    job: str | None


class PlannedRun(TypedDict):
    """The pipeline run that a submission would create."""

    host: str
    name: str
    pipeline: str
    experiment: str
    namespace: str | None
    service_account: str | None
    parameters: dict[str, Any]


class Preview(TypedDict):
    """The output of `submit --dry-run`."""

    search: str
    run: PlannedRun | None
    jobs: list[dict[str, Any]]


class Label(TypedDict):
    """One row of `predict` for an image."""

    file: str
    label: str
    probability: float


class TextScore(TypedDict):
    """One row of `predict` for a text."""

    file: str
    perplexity: float
    bits_per_character: NotRequired[float]
    tokens: int
    unknown: int


class Preprocessing(TypedDict, total=False):
    """The steps that turn an image or a text into an exported model's input."""

    channels: int
    height: int
    width: int
    resize: str
    background: str
    scale: float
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


class DataOrigin(TypedDict):
    """The data that an exported model was trained on."""

    source: str
    fingerprint: str
    train: int
    validation: int
    test: int


class WeightsOrigin(TypedDict):
    """The pretrained weights that an exported model started from."""

    backbone: str
    source: str
    licence: str | None
    sha256: str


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
    exported_by: dict[str, str]


class Quantised(TypedDict):
    """The measurements of model.int8.onnx. The float model is timed beside it, on the same machine."""

    recipe: str
    validation: float
    test: float
    latency_ms: float
    float_latency_ms: float
    timed_on: str


class ModelCard(ModelInterface):
    """The contents of model.json."""

    format: int
    genotype: str
    params: int
    multiply_adds: int
    latency_ms: NotRequired[float]
    timed_on: NotRequired[str]
    int8: NotRequired[Quantised]
    scores: ModelScores
    provenance: Provenance


class BenchRow(TypedDict):
    """One row of `bench`. Regret is how far a strategy's chosen architecture scores below the table's best."""

    strategy: str
    regret_mean: float
    regret_stderr: float
    found_best: float  # This is the fraction of seeds whose search chose the table's best architecture.
    children_mean: float  # This is below the budget if the strategy ran out of architectures.
    failed_mean: float
    seconds_mean: float | None
    regrets: list[float]  # This holds each seed's final regret.
    curve_mean: list[float]  # This holds the mean regret after each child.
    curve_stderr: list[float]
    budget: int
    seeds: int
    parallel: int
    best: float
    front_regret_mean: NotRequired[float]
    front_regret_stderr: NotRequired[float]
