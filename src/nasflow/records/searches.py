"""The JSON of `list`, `compare` and `delete`. Keys may be added, but never changed or removed."""

from typing import Any, Literal

from typing_extensions import TypedDict


class SearchRow(TypedDict):
    """One row of `list`. The scores are the winner's, or else the best validation score so far."""

    name: str
    state: str  # This is a state of `status`, or else `damaged`, `needs-upgrade`, `unreadable` or `half-deleted`.
    location: str
    error: str | None
    trials_done: int | None
    trials_planned: int | None
    train_seconds: float | None
    metric: str | None
    goal: Literal["minimize", "maximize"] | None
    by_character: bool  # If this is set, the perplexity is that of a character.
    genotype: str | None
    validation: float | None
    test: float | None
    test_interval: list[float] | None
    params: int | None
    latency_ms: float | None


class Comparison(TypedDict):
    """The output of `compare`."""

    searches: list[SearchRow]
    differences: dict[str, list[Any]]  # This maps each spec key that differs to its value in each search.
    comparable: bool
    reasons: list[str]  # These say why the scores cannot be compared.
    notes: list[str]


class Deletion(TypedDict):
    """The output of `delete`."""

    location: str
    deleted: int
    left: list[str]  # These are the paths, inside the search's folder, of whatever nasflow did not write.
