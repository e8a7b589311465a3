"""Do maps depend on what the network learnt? (Adebayo et al. 2018)"""

from copy import deepcopy

import numpy as np
import torch
from scipy.stats import rankdata

from cpath_race.explain.atlas.masks import standardised
from cpath_race.explain.saliency import PixelNetwork


@torch.no_grad()
def randomised(network: PixelNetwork, encoder: bool, seed: int) -> PixelNetwork:
    """A copy of one of our classifiers with the weights of its head shuffled, and perhaps its encoder's too.

    Shuffling each filter keeps every layer's scale. Fresh weights between trained norms would let the signal
    die out, and an empty map passes any check.
    """
    twin, random = deepcopy(network), torch.Generator().manual_seed(seed)
    for part in twin.parts:
        for weight in (part if encoder else part.get_submodule("head")).parameters():
            if weight.ndim > 1:
                filters = weight.flatten(1)
                order = torch.rand(filters.shape, generator=random).argsort(dim=1).to(weight.device)
                weight.copy_(filters.gather(1, order).view(weight.shape))
    return twin


def rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's, over the pixels of two maps. It is 0 where either is flat."""
    return float(np.mean(standardised(rankdata(one)) * standardised(rankdata(other))))
