"""Seeds derived from names, so that no random state has to be stored or shared."""

import hashlib
import json

import numpy as np


def derive_seed(*parts: int | str) -> int:
    """Hash the parts into a seed that is the same in every process."""
    # The seed has only 48 bits, so that JSON readers that hold numbers as doubles do not round it.
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:6])


def random_stream(*parts: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*parts))
