"""Lossless compression of a few long vectors, through their inner products."""

from collections.abc import Callable, Sequence

import numpy as np

from lem_models.arrays import Floats

_JITTER = 1e-13  # Relative to each squared norm. It makes linearly dependent vectors factorizable.


class VectorCompressor:
    """Caches up to `capacity` vectors of `length` components and their Gram matrix, by the key of `load_vector`."""

    def __init__(self, load_vector: Callable[[int], Floats], length: int, capacity: int) -> None:
        self._load_vector, self.length = load_vector, length
        self._vectors, self._gram = np.zeros((capacity, length)), np.zeros((capacity, capacity))
        self._slots: dict[int, int] = {}

    def compress_vectors(self, keys: Sequence[int]) -> Floats:
        """Return a square matrix whose rows have the inner products of the vectors of the distinct `keys`.

        Each key that is not cached costs one matrix-vector product.
        """
        unused_keys = iter(sorted(self._slots.keys() - set(keys)))
        for key in (key for key in keys if key not in self._slots):
            is_full = len(self._slots) == len(self._gram)
            self._slots[key] = slot = self._slots.pop(next(unused_keys)) if is_full else len(self._slots)
            self._vectors[slot], count = self._load_vector(key), len(self._slots)
            self._gram[slot, :count] = self._gram[:count, slot] = self._vectors[:count] @ self._vectors[slot]
        slots = [self._slots[key] for key in keys]
        gram = self._gram[np.ix_(slots, slots)]
        norms = np.sqrt(gram.diagonal())[:, None] + 1e-150
        return norms * np.linalg.cholesky(gram / norms / norms.T + _JITTER * np.eye(len(keys)))
