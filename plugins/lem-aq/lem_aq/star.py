"""Star generation: a beam search among the rules that cover a seed and no negative example.

Sets of examples are bitsets of 64-bit words, so that one array operation scores every specialization in the beam.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import lem_framework as lem
from lem_aq.criteria import Criteria, select_rule
from lem_aq.table import ExampleTable

Bitset: TypeAlias = NDArray[np.uint64]
Bound: TypeAlias = tuple[int, int]
"""An attribute's row in the `ExampleTable`, and 1 for an upper bound or -1 for a lower bound."""

_WORD_BITS = 64
_COMPARISONS_PER_BLOCK = 800_000
_MAX_CACHE_BYTES = 64_000_000


def _pack_bits(mask: lem.Mask) -> Bitset:
    return np.packbits(mask, bitorder="little").view(np.uint64).reshape(*mask.shape[:-1], -1)


def _unpack_bits(bitset: Bitset) -> lem.Mask:
    return np.unpackbits(np.ascontiguousarray(bitset).view(np.uint8), bitorder="little").view(bool)


class StarGenerator:
    """Generates stars for the positive examples of one table."""

    def __init__(self, table: ExampleTable, maxstar: int, criteria: Criteria = ()) -> None:
        self._maxstar, self._criteria = maxstar, criteria
        self._rows = table.sort_rows_by_contrast()
        codes, positive_count = table.codes[self._rows], table.positive_count
        self._negative_codes = codes[:, positive_count:]
        self._positive_words = -(-positive_count // _WORD_BITS)  # The negative examples start at a word boundary.
        self._negative_start = start = self._positive_words * _WORD_BITS
        self._negative_stop = stop = start + self._negative_codes.shape[1]
        # Each attribute has two rows, the second negated, so that every selector is `signed_code < threshold`.
        self._signed_codes = signed = np.full((2 * len(codes), -(-stop // _WORD_BITS) * _WORD_BITS), np.nan)
        signed[::2, :positive_count], signed[::2, start:stop] = codes[:, :positive_count], self._negative_codes
        np.negative(signed[::2], out=signed[1::2])
        self._block_size = max(1, _COMPARISONS_PER_BLOCK // max(signed.size, 1))
        self._selector_cache: dict[int, Bitset] = {}

    def find_best_rule(self, seed: int, uncovered: lem.Mask) -> tuple[list[Bound], lem.Mask]:
        """Return the bounds of the best rule in the star of `seed`, and the positive examples that it covers.

        Without criteria, it prefers most `uncovered` examples, then fewest specializations, then highest contrast.
        """
        masks = np.zeros((2, self._signed_codes.shape[1]), dtype=bool)
        masks[0, : len(uncovered)] = uncovered
        masks[1, : len(uncovered)] = True
        seed_codes = self._signed_codes[::2, seed, None]
        # No rule can exclude a negative example that equals the seed on all of the seed's non-missing values.
        differs = (self._negative_codes != seed_codes) & ~np.isnan(seed_codes)
        masks[1, self._negative_start : self._negative_stop] = differs.any(axis=0)
        targets, universe = _pack_bits(masks)
        if not universe[self._positive_words :].any():
            return [], np.ones_like(uncovered)
        path, covered = self._run_beam_search(seed, targets[: self._positive_words], universe)
        bounds = [(int(self._rows[row // 2]), -1 if row % 2 else 1) for row in dict.fromkeys(path)]
        return bounds, _unpack_bits(covered)[: len(uncovered)]

    def _run_beam_search(self, seed: int, targets: Bitset, universe: Bitset) -> tuple[tuple[int, ...], Bitset]:
        """Return the best consistent rule for `targets`, as rows of `_signed_codes`, and its cover."""
        split = self._positive_words
        beam, paths = universe[:, None], [tuple[int, ...]()]
        beam_negatives = np.bitwise_count(beam[split:]).sum(axis=0)
        prior_information = np.log1p(beam_negatives[0] / np.bitwise_count(targets).sum())
        best_rule, best_coverage = (paths[0], universe), 0.0
        star: list[tuple[tuple[int, ...], Bitset]] = []
        while paths:
            selectors, rows = self._extend_against(seed, int(_unpack_bits(beam[split:, 0]).argmax()))
            covers = (beam[:, :, None] & selectors[:, None, :]).reshape(len(beam), -1)
            positives = np.bitwise_count(covers[:split] & targets[:, None]).sum(axis=0, dtype=np.float32)
            negatives = np.bitwise_count(covers[split:]).sum(axis=0, dtype=np.float32)

            consistent_coverage = positives * (negatives == 0)
            if self._criteria:  # Any consistent rule may be the best, so `best_coverage` stays 0 and prunes nothing.
                indices = np.flatnonzero(consistent_coverage)
                consistent_paths = [(*paths[index // len(rows)], rows[index % len(rows)]) for index in indices]
                star += zip(consistent_paths, covers.T[indices], strict=True)
            elif consistent_coverage[index := int(consistent_coverage.argmax())] > best_coverage:
                parent, selector = divmod(index, len(rows))
                best_rule = (*paths[parent], rows[selector]), covers[:, index]
                best_coverage = consistent_coverage[index]

            # Score by FOIL's information gain, and prune the partial rules that cannot exceed `best_coverage`.
            viable = (positives > best_coverage) & (negatives.reshape(len(paths), -1) < beam_negatives[:, None]).ravel()
            gains = positives * (prior_information - np.log1p(negatives / positives))
            selected = self._select_beam(np.where(viable, gains, -np.inf))
            paths = [(*paths[index // len(rows)], rows[index % len(rows)]) for index in selected]
            beam, beam_negatives = covers[:, selected], negatives[selected]
        return star[self._apply_criteria(star, targets)] if star else best_rule

    def _apply_criteria(self, star: list[tuple[tuple[int, ...], Bitset]], targets: Bitset) -> int:
        """Return the index of the best rule of `star`."""
        covers = np.array([cover[: self._positive_words] for _, cover in star])
        scores = {
            "new-coverage": np.bitwise_count(covers & targets).sum(axis=1, dtype=np.intp),
            "coverage": np.bitwise_count(covers).sum(axis=1, dtype=np.intp),
            "conditions": np.array([len({row // 2 for row in path}) for path, _ in star]),
        }
        return select_rule(self._criteria, scores)

    def _select_beam(self, scores: NDArray[np.float32]) -> list[int]:
        """Return the indices of the `maxstar` highest distinct scores. Equal scores usually mean duplicate rules."""
        selected: list[int] = []
        while len(selected) < self._maxstar and scores[index := int(scores.argmax())] > -np.inf:
            selected.append(index)
            scores[scores == scores[index]] = -np.inf
        return selected

    def _extend_against(self, seed: int, negative: int) -> tuple[Bitset, lem.Rows]:
        """Apply AQ's extension-against operator to `seed` and each example in the block of `negative`.

        Each selector is the widest bound that covers the seed and excludes one of these examples. Return a bitset
        column of the examples that each selector covers, and the row of `_signed_codes` that it bounds.
        """
        block, signed = negative // self._block_size, self._signed_codes
        if (selectors := self._selector_cache.get(block)) is None:
            start = self._negative_start + block * self._block_size
            thresholds = signed[:, start : min(start + self._block_size, self._negative_stop), None]
            # Any bound excludes a missing value, so fmin replaces a NaN threshold by the widest bound.
            below = _pack_bits(signed[:, None, :] < np.fmin(thresholds, np.inf))
            selectors = np.ascontiguousarray(below.reshape(-1, below.shape[-1]).T)
            if len(self._selector_cache) * selectors.nbytes < _MAX_CACHE_BYTES:
                self._selector_cache[block] = selectors
        (indices,) = (selectors[seed // _WORD_BITS] & np.uint64(1 << seed % _WORD_BITS)).nonzero()
        return selectors.take(indices, axis=1), indices // (selectors.shape[1] // len(signed))
