"""Storing the strategies' state as safetensors.

The state that changes is written as one object at each step. The parts that never change are written only once.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from nasflow.errors import StoreError
from nasflow.records.checksums import BLANK, is_damaged, with_checksum
from nasflow.store.base import Store, in_parallel
from nasflow.strategies.base import Arrays, State, Strategy

VALUES = "values.json"  # The array with this name holds the bytes of the strategies' JSON values.


class StrategyState(NamedTuple):
    """The serialised state of all of a search's strategies."""

    state: bytes
    # Each function serialises one part, and is called only if that part is not stored yet.
    parts: Mapping[str, Callable[[], bytes]]


def pack_strategies(strategies: list[Strategy]) -> StrategyState:
    states = [strategy.state() for strategy in strategies]
    arrays = {f"{index}/{name}": array for index, state in enumerate(states) for name, array in state.arrays.items()}
    arrays[VALUES] = np.frombuffer(json.dumps([state.values for state in states]).encode(), np.uint8)
    parts = {
        f"{index}.{name}": partial(_save, part)
        for index, state in enumerate(states)
        for name, part in state.parts.items()
    }
    return StrategyState(_save(arrays), parts)


def restore_strategies(strategies: list[Strategy], store: Store, key: str, part_keys: Mapping[str, str]) -> None:
    arrays = _load(store, key)
    try:
        states = [State(values) for values in json.loads(arrays.pop(VALUES).tobytes())]
    except (KeyError, ValueError) as error:
        raise StoreError(f"{store.location}/{key} is damaged") from error
    for name, array in arrays.items():
        index, _, name = name.partition("/")
        states[int(index)].arrays[name] = array
    parts = in_parallel(partial(_load, store), part_keys.values())
    for name, part_key in part_keys.items():
        index, _, name = name.partition(".")
        states[int(index)].parts[name] = parts[part_key]
    for strategy, state in zip(strategies, states, strict=True):
        strategy.load_state(state)


def _save(arrays: Arrays) -> bytes:
    return with_checksum(safetensors.save(arrays, BLANK))


def _load(store: Store, key: str) -> Arrays:
    with suppress(SafetensorError):
        if not is_damaged(content := store.get(key) or b""):
            return safetensors.load(content)
    raise StoreError(f"{store.location}/{key} is missing or damaged")
