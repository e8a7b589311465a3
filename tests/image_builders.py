"""Small single-tile images that tests of several packages build."""

import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from pydicom import uid
from torch import nn


def scene(height=48, width=64):
    """Smooth values that span 0..1, and differ under every flip and turn."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    values = 0.4 * x + 0.2 * y + np.exp(-((x - 0.25) ** 2 + (y - 0.3) ** 2) / 0.03)
    return (values - values.min()) / np.ptp(values)


def dicom_file(path, stored, bits=16, photometric="MONOCHROME2", encoded=None, syntax=None, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.set_pixel_data(stored, photometric, bits)
    if encoded is not None:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(encoded)])
        dataset["PixelData"].VR = "OB"
    for name, value in tags.items():
        setattr(dataset, name, value)
    dataset.save_as(path, enforce_file_format=True)
    return path


def spotted(random, spot, side=32):
    """Grey noise, with a bright square in it if ``spot``."""
    pixels = random.integers(40, 120, (side, side), np.uint8)
    pixels[0, 0] = 255  # so that stretching does not tell the two kinds apart
    if spot:
        top, left = random.integers(side // 4, side // 2, 2)
        pixels[top : top + side // 3, left : left + side // 3] = 250
    return pixels


def image_cohort(folder, patients=40, each=1, signal=True, seed=0):
    """A table of PNG files in which, with ``signal``, group B's have a bright square."""
    random, rows = np.random.default_rng(seed), []
    (folder / "images").mkdir(parents=True)
    for patient, view in np.ndindex(patients, each):
        path = f"images/P{patient:03d}-{view}.png"
        Image.fromarray(spotted(random, signal and patient % 2)).save(folder / path)
        rows.append({"image": path, "patient": f"P{patient:03d}", "group": "AB"[patient % 2]})
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


class Small(nn.Sequential):
    """A user's own encoder."""

    def __init__(self, channels=3):
        super().__init__(
            nn.Conv2d(channels, 8, 5, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()
        )
