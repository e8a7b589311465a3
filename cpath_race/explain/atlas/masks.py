"""Masks in the atlas: a mean map's top pixels, and the same shape in other places."""

import numpy as np


def standardised(plane: np.ndarray) -> np.ndarray:
    """Mean 0 and variance 1, so that every patient has the same say in a mean map. A flat one has none."""
    centred = plane.astype(float) - plane.mean(dtype=float)
    return centred / centred.std() if np.ptp(plane) > 0 else 0 * centred


def top_pixels(plane: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Exactly that share. Ties are broken at random, since by position they would favour the top rows."""
    order = np.lexsort((np.random.default_rng(seed).random(plane.size), -plane.ravel()))
    mask = np.zeros(plane.size, bool)
    mask[order[: round(share * plane.size)]] = True
    return mask.reshape(plane.shape)


def with_relocations(mask: np.ndarray, count: int, seed: int) -> np.ndarray:
    """[1 + count, H, W]: the mask, then copies that are shifted at random and wrap around the edges.

    Each keeps the mask's area and grain, and covers any pixel with the same chance.
    """
    shifts = np.random.default_rng(seed).integers(0, mask.shape, (count, 2))
    return np.stack([mask, *(np.roll(mask, shift, axis=(0, 1)) for shift in shifts)])
