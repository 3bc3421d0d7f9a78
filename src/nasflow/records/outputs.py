"""The JSON that the commands print and the Python interface returns. Keys may be added, but never changed or removed.

docs/reference/commands.md and docs/guides/model.md explain each key. An export's own files are in cards.py.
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
    target: NotRequired[str]
    unit: NotRequired[str]
    vocabulary: NotRequired[int]
    train: int
    validation: int
    test: int


class LeftOut(TypedDict):
    """A file of the source that is not used, or a whole hidden folder."""

    file: str
    reason: str


class DataReport(DataSummary):
    """The output of `data`."""

    description: str
    class_counts: list[int]
    left_out: list[LeftOut]
    warnings: list[str]


class FinalScores(TypedDict):
    """The outcome of a final training."""

    genotype: str
    validation: float | None
    test: float | None
    test_interval: list[float] | None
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
    choices: dict[str, Any]
    metrics: dict[str, float]
    precision: str


class Baseline(FinalScores):
    """The standard network that the winner is compared with."""

    error: str | None


class Lead(TypedDict):
    """How far the winner is ahead of the runner-up, the stock network or the baseline, and the noise in that lead."""

    over: str
    genotype: str
    split: str
    lead: float
    noise: float
    within_noise: bool


class Status(TypedDict):
    """The output of `status`, `run` and `train`."""

    name: str
    state: str
    waiting: list[str]
    stage: str | None
    trials: TrialCounts
    metric: str
    goal: NotRequired[str]
    strategies: list[Standing]
    data: DataSummary
    train_seconds: float
    best: Leader | None
    best_scores: dict[str, float]
    winner: Winner | None
    winners: list[Winner]
    objective: str | None
    timed_on: str | None
    constant: float | None
    stock: Winner | None
    baseline: Baseline | None
    leads: list[Lead]
    started_from: str | None
    notes: list[str]
    warnings: list[str]
    error: str | None


class Epoch(TypedDict):
    """One point of a learning curve."""

    epoch: int
    loss: float | None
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
    test_interval: list[float] | None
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
    precision: str
    choices: dict[str, Any]
    metrics: dict[str, float]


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


class Guess(TypedDict):
    """A class, with the probability that an image is of that class."""

    label: str
    probability: float


class Label(TypedDict):
    """One row of `predict` for an image. Its keys depend on the model's target."""

    file: str
    label: NotRequired[str]
    probability: NotRequired[float]
    top: NotRequired[list[Guess]]
    probabilities: NotRequired[dict[str, float]]
    present: NotRequired[list[str]]
    labels: NotRequired[dict[str, float]]
    values: NotRequired[dict[str, float]]
    unknown: NotRequired[bool]  # An earlier release's export cannot tell.
    heatmap: NotRequired[str]


class TextScore(TypedDict):
    """One row of `predict` for a text."""

    file: str
    perplexity: float
    bits_per_character: NotRequired[float]
    tokens: int
    unknown: int


class ClassScores(TypedDict):
    """How well a classifier does on one class."""

    name: str
    examples: int
    precision: float | None
    recall: float | None
    average_precision: NotRequired[float | None]  # This and `threshold` are for several labels.
    threshold: NotRequired[float]


class ValueErrors(TypedDict):
    """How far a model is off on one number. `bias` is the mean of the predicted less the true."""

    name: str
    mae: float
    rmse: float
    bias: float


class Wrong(TypedDict):
    """An image that a model got wrong. The probability is that of the predicted class."""

    file: str
    label: str
    predicted: str
    probability: NotRequired[float]


class Evaluation(TypedDict):
    """The output of `evaluate`. The keys from `wrong` on are for images, and depend on the target."""

    split: str
    examples: int
    seen: int  # This many images were left out because the model was trained or selected on them.
    metric: str
    score: float
    score_interval: list[float] | None
    left_out: list[LeftOut]
    warnings: list[str]
    wrong: NotRequired[list[Wrong]]
    unknown: NotRequired[float]  # This share of the images is unlike the training data.
    accuracy: NotRequired[float]
    interval: NotRequired[list[float]]
    classes: NotRequired[list[str]]
    confusion: NotRequired[list[list[int]]]
    by_class: NotRequired[list[ClassScores]]
    by_value: NotRequired[list[ValueErrors]]
    calibration_error: NotRequired[float]
    brier: NotRequired[float]
    cost: NotRequired[float]
    positive: NotRequired[str]
    positives: NotRequired[int]
    misses: NotRequired[int]
    false_alarms: NotRequired[int]


class Suspect(TypedDict):
    """A labelled photo, with the answer of a probe that was fitted to the other photos."""

    file: str
    label: str
    suggested: str
    doubt: float
    is_likely: bool


class Outlier(TypedDict):
    """A labelled photo that is far from all the others. `distance` is a multiple of a typical photo's."""

    file: str
    label: str
    distance: float


class Unlabelled(TypedDict):
    """A photo that has no label, with a probe's guess."""

    file: str
    suggested: str


class Audit(TypedDict):
    """The output of `audit`. Each list has the likeliest first."""

    suspects: list[Suspect]
    outliers: list[Outlier]
    label_next: list[Unlabelled]
    page: str | None
    warnings: list[str]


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
