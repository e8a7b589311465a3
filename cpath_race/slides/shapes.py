"""Morphology on masks. Importing SciPy for it would cost every reader process more than a slide's mask does."""

import numpy as np


def grow(mask: np.ndarray, width: int) -> np.ndarray:
    """Dilate by a square of odd width."""
    for _ in range(2):
        grown = mask.copy(order="K")
        for shift in range(1, width // 2 + 1):
            grown[shift:] |= mask[:-shift]
            grown[:-shift] |= mask[shift:]
        mask = grown.T
    return mask


def erode(mask: np.ndarray, width: int) -> np.ndarray:
    return ~grow(~mask, width)


def without_small(mask: np.ndarray, area: float) -> np.ndarray:
    """Drop the four-connected pieces of fewer than ``area`` pixels. The work is on runs, not pixels."""
    stride = mask.shape[1] + 1
    line = np.pad(mask, ((0, 0), (0, 1))).ravel()
    edges = np.flatnonzero(np.diff(line, prepend=False))
    starts, ends = edges[::2], edges[1::2]
    # Each run touches a range of the runs in the row below.
    first = np.searchsorted(ends, starts + stride, "right")
    counts = np.searchsorted(starts, ends + stride, "left") - first
    upper = np.repeat(np.arange(len(starts)), counts)
    lower = np.arange(len(upper)) + np.repeat(first - counts.cumsum() + counts, counts)
    piece = _components(len(starts), upper, lower)
    values = np.zeros(len(edges) + 1, bool)
    values[1::2] = np.bincount(piece, ends - starts)[piece] >= area
    return np.repeat(values, np.diff(edges, prepend=0, append=len(line))).reshape(-1, stride)[:, :-1]


def _components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The lowest node that each is linked to: hook roots to lower roots, then shorten every chain."""
    root = np.arange(count)
    while (apart := root[a] != root[b]).any():
        a, b = root[a[apart]], root[b[apart]]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while ((above := root[root]) != root).any():
            root = above
    return root
