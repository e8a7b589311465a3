"""Synthetic cross-sections of a limb at 760, 800 and 850 nm. They are drawn, not simulated.

A group shows in the thickness of the fat, which is easy to see. Disease shows in the muscle's oxygenation, which
overlaps between diseased and healthy. So the group is a tempting shortcut wherever it goes with the disease.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

SITES = {"calf": 1.0, "forearm": 0.7, "neck": 0.4}
"""How much of the groups' difference in fat each body site shows."""

# Absorption at the three wavelengths, relative to haemoglobin's at 800 nm.
_OXYGENATED, _DEOXYGENATED = np.array([0.72, 1.0, 1.3]), np.array([1.9, 0.95, 0.85])
_MELANIN = np.array([1.2, 1.0, 0.82])


def limb_section(
    random: np.random.Generator, thick_fat: bool, diseased: bool, site: str = "calf", side: int = 64
) -> np.ndarray:
    """float32 [3, side, side], in arbitrary units, with the negative values that a reconstruction has."""
    y, x = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
    depth = y - random.uniform(0.1, 0.16) - random.uniform(0.1, 0.4) * (x - random.uniform(0.4, 0.6)) ** 2
    fat = max(random.normal(0.1 + 0.13 * thick_fat * SITES[site], 0.03), 0.03)
    oxygenation = np.clip(random.normal(0.5 if diseased else 0.72, 0.09), 0.05, 0.98)

    def blood(saturation: float, amount: np.ndarray) -> np.ndarray:
        return (saturation * _OXYGENATED + (1 - saturation) * _DEOXYGENATED)[:, None, None] * amount

    fibres = gaussian_filter(random.standard_normal((side, side)), (side / 90, side / 25))
    absorption = blood(oxygenation, 0.55 * (depth > fat) * (1 + 0.2 * fibres / fibres.std()))
    absorption += blood(0.8, 0.1 * ((depth > 0) & (depth <= fat)))
    absorption += _MELANIN[:, None, None] * random.uniform(0.7, 1) * np.exp(-((depth / 0.018) ** 2))
    for across, down in random.uniform((0.1, 0.05), (0.9, 0.55), (random.integers(1, 4), 2)):
        absorption += blood(random.uniform(0.6, 1), 0.5 * (np.hypot(x - across, depth - down) < 0.03))
    pressure = gaussian_filter(absorption * np.exp(-1.6 * depth.clip(0)), (0, side / 100, side / 100))
    return (random.uniform(600, 1400) * (pressure + random.normal(0, 0.012, pressure.shape))).astype(
        np.float32
    )
