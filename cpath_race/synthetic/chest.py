"""Synthetic frontal chest radiographs. They are drawn, not simulated.

Patients differ in pose and build, so their plain mean is blurred. A group shows in one place alone: the density of
the tissue below the diaphragm, on the image's left.
"""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

PLANTED = (0.32, 0.82, 0.1)
"""The region's centre, across and down, and its radius, as shares of the side in a patient of average pose."""


def radiograph(random: np.random.Generator, density: float = 0.0, side: int = 64) -> np.ndarray:
    """uint8 [side, side], with ``density`` added to the planted region on a scale of 0 to 1."""
    y, x = _posed(random, side)
    across = np.abs(x - 0.5)

    def oval(x: np.ndarray, centre: tuple[float, float], width: float, height: float) -> np.ndarray:
        distance = np.hypot((x - centre[0]) / width, (y - centre[1]) / height)
        return expit((1 - distance) * min(width, height) * 160)

    body = np.maximum(oval(x, (0.5, 0.68), random.normal(0.43, 0.01), 0.6), oval(x, (0.5, 0.1), 0.1, 0.3))
    body = np.maximum(body, oval(x, (0.5, 0.24), 0.5, 0.1))
    lungs = oval(across, (0.19, 0.48), random.normal(0.135, 0.008), 0.3)
    lungs *= 1 - oval(across, (0.17, random.normal(0.84, 0.012)), 0.26, 0.18)
    lungs *= 1 - oval(x, (0.56, 0.58), random.normal(0.14, 0.015), 0.13)
    ribs = np.cos((y - 2.2 * (across - 0.15) ** 2) * 2 * np.pi / 0.11).clip(0)
    image = 0.04 + 0.5 * body - lungs * (random.normal(0.34, 0.02) - 0.11 * ribs)
    image += 0.36 * oval(x, (0.5, 0.55), 0.035, 0.7) - 0.3 * oval(x, (0.5, 0.16), 0.015, 0.16)
    image += density * oval(x, PLANTED[:2], PLANTED[2], 0.8 * PLANTED[2])
    mottle = gaussian_filter(random.standard_normal((side, side)), side / 25)
    image += 0.02 * body * mottle / mottle.std() + random.normal(0, 0.01, image.shape)
    return (image.clip(0, 1) * 255).astype(np.uint8)


def _posed(random: np.random.Generator, side: int) -> np.ndarray:
    """Where each pixel falls, down and across, in a patient who is shifted, turned, scaled and bent."""
    angle, points = random.normal(0, 0.05), np.mgrid[-0.5 : 0.5 : side * 1j, -0.5 : 0.5 : side * 1j]
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    points = np.tensordot(turn * random.normal(1, 0.04, 2), points, 1) + random.normal(0.5, 0.025, (2, 1, 1))
    bend = gaussian_filter(random.standard_normal(points.shape), (0, side / 6, side / 6))
    return points + 0.008 * bend / bend.std()
