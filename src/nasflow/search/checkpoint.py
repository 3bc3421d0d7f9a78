"""The state of all of a search's strategies as one safetensors object."""

import json

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from nasflow.errors import StoreError
from nasflow.store.base import Store
from nasflow.strategies.base import State, Strategy

VALUES = "values.json"


def pack(strategies: list[Strategy]) -> bytes:
    states = [strategy.state() for strategy in strategies]
    arrays = {f"{index}/{name}": array for index, state in enumerate(states) for name, array in state.arrays.items()}
    arrays[VALUES] = np.frombuffer(json.dumps([state.values for state in states]).encode(), np.uint8)
    return safetensors.save(arrays)


def restore(strategies: list[Strategy], store: Store, key: str) -> None:
    try:
        arrays = safetensors.load(store.get(key) or b"")
        states = [State(values) for values in json.loads(arrays.pop(VALUES).tobytes())]
    except (SafetensorError, KeyError, ValueError) as error:
        raise StoreError(f"{store.location}/{key} is missing or damaged") from error
    for name, array in arrays.items():
        index, _, name = name.partition("/")
        states[int(index)].arrays[name] = array
    for strategy, state in zip(strategies, states, strict=True):
        strategy.load_state(state)
