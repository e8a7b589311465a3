"""Run a classifier over bags, in memory that does not grow with the cohort."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from cpath_race.features import FeatureStore
from cpath_race.models.classifier import Classifier

_TILES_AT_ONCE = 2048
_TILES_READ_AT_ONCE = 65_536


class TileScores(NamedTuple):
    """What each member makes of each tile, as [members, tiles, K].

    Tiles are scored independently, so any subset of a bag can be pooled from these without the model.
    """

    raw: np.ndarray
    """Attention before the softmax. Its offset is arbitrary for each head and member."""
    evidence: np.ndarray
    """The logit that the tile would give alone."""

    def where(self, tiles: np.ndarray | slice) -> "TileScores":
        return TileScores(self.raw[:, tiles], self.evidence[:, tiles])

    @property
    def attention(self) -> np.ndarray:
        return softmax(self.raw.astype(float), axis=1)

    @property
    def contributions(self) -> np.ndarray:
        return self.attention * self.evidence

    @property
    def probabilities(self) -> np.ndarray:
        """[K], averaged over the members."""
        return softmax(self.contributions.sum(axis=1), axis=1).mean(axis=0)


@torch.inference_mode()
def score_tiles(classifier: Classifier, features: np.ndarray) -> TileScores:
    scores = torch.empty(2, len(classifier.members), len(features), len(classifier.card.classes))
    for start in range(0, len(features), _TILES_AT_ONCE):
        tiles = slice(start, start + _TILES_AT_ONCE)
        chunk = torch.tensor(features[tiles], device=classifier.device).float()
        for number, member in enumerate(classifier.members):
            scores[:, number, tiles] = torch.stack(member.score(member.embed(chunk)))
    return TileScores(*scores.numpy())


def score_slides(classifier: Classifier, store: FeatureStore, ids: Sequence[str]) -> np.ndarray:
    """Probabilities [slides, K], averaged over the members."""
    return score_members(classifier, store, ids).mean(axis=0)


def score_members(classifier: Classifier, store: FeatureStore, ids: Sequence[str]) -> np.ndarray:
    """Probabilities [members, slides, K]."""
    logits = np.empty((len(classifier.members), len(ids), len(classifier.card.classes)))
    for rows, features, lengths in read_in_groups(store, ids):
        scores, starts = score_tiles(classifier, features), lengths.cumsum() - lengths
        raw = scores.raw.astype(float)
        weights = np.exp(raw - np.maximum.reduceat(raw, starts, axis=1).repeat(lengths, axis=1))
        totals = np.add.reduceat(weights, starts, axis=1)
        logits[:, rows] = np.add.reduceat(weights * scores.evidence, starts, axis=1) / totals
    return softmax(logits, axis=2) if len(ids) else logits


def read_in_groups(
    store: FeatureStore, ids: Sequence[str]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Positions in ``ids``, those slides' features end to end, and their lengths, in the store's order."""
    order, lengths = store.reading_order(ids), store.lengths(ids)
    group = (lengths[order].cumsum() - 1) // _TILES_READ_AT_ONCE
    for rows in np.split(order, np.flatnonzero(np.diff(group)) + 1) if len(ids) else ():
        yield rows, store.stacked([ids[row] for row in rows]), lengths[rows]
