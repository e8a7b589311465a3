"""One vector for each slide, for probes to read."""

from collections.abc import Sequence

import numpy as np
import torch

from cpath_race.features import FeatureStore
from cpath_race.inference.scoring import read_in_groups
from cpath_race.models.abmil import ABMIL, HIDDEN, bag_sums


def mean_features(store: FeatureStore, ids: Sequence[str]) -> np.ndarray:
    """[slides, D]: the mean of each bag's tiles."""
    means = np.empty((len(ids), store.recipe.width), np.float32)
    for rows, features, lengths in read_in_groups(store, ids):
        sums = bag_sums(torch.tensor(features).float(), torch.tensor(lengths))
        means[rows] = sums.numpy() / lengths[:, None]
    return means


@torch.no_grad()
def pooled_vectors(member: ABMIL, store: FeatureStore, ids: Sequence[str]) -> np.ndarray:
    """[K, slides, HIDDEN]: what each class's row of the last layer reads."""
    pooled, device = np.empty((member.head.out_features, len(ids), HIDDEN), np.float32), member.centre.device
    for rows, features, lengths in read_in_groups(store, ids):
        output = member(torch.tensor(features, device=device).float(), torch.tensor(lengths, device=device))
        for k, attention in enumerate(output.attention.T):
            pooled[k, rows] = bag_sums(attention[:, None] * output.hidden, output.lengths).cpu().numpy()
    return pooled
