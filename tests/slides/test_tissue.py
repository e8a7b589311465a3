import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from scipy import ndimage

from cpath_race.slides.grid import Tiling
from cpath_race.slides.shapes import grow, without_small
from cpath_race.slides.survey import survey_slide
from cpath_race.synthetic.pyramids import write_slide
from tests.slides.files import GLASS, stained

SIDE = 448
DARK = stained(SIDE, SIDE)
DEPTH = (170 - DARK[..., 1:2].astype(float)) / 120


def dyed(absorbance, least, most):
    """Beer and Lambert: a stain of varying depth on glass."""
    return GLASS * 10 ** (-np.array(absorbance) * (least + (most - least) * DEPTH))


def fat():
    walls = (np.arange(SIDE) % 112 < 5) | (np.arange(SIDE)[:, None] % 112 < 5)
    return np.where(walls[..., None], (215, 150, 190), GLASS)


def survey(folder, patches, tint=(1, 1, 1)):
    """The patches side by side; also the share of each that was kept."""
    pixels = np.hstack([np.broadcast_to(patch, (SIDE, SIDE, 3)) for patch in patches]) * np.array(tint)
    result = survey_slide(
        write_slide(folder / "a.svs", pixels.astype(np.uint8), 0.5), None, [Tiling(0.5, 224)]
    )
    return result, (np.bincount(result.grids[0].boxes[:, 0] // SIDE, minlength=len(patches)) / 4).tolist()


@pytest.mark.parametrize(
    "tint", [(1, 1, 1), (1, 0.96, 0.85), (0.88, 0.95, 1), (1, 0.96, 0.99), (0.8, 0.8, 0.8)]
)
def test_pale_stroma_and_fat_are_kept_beside_dark_tissue_on_any_glass(tmp_path, tint):
    pale = dyed((0.07, 0.99, 0.11), 0.02, 0.05)
    result, kept = survey(tmp_path, [GLASS, DARK, fat(), pale, GLASS], tint)
    assert kept == [0, 1, 1, 1, 0] and result.pen == 0
    picture = np.asarray(Image.open(io.BytesIO(result.pictures[0])).resize((5, 1), Image.Resampling.BOX))
    assert picture[0, 0].mean() < picture[0, 3].mean() - 10  # the glass is dimmed, and the pale stroma is not


@pytest.mark.parametrize("patch", [DARK, dyed((0.07, 0.99, 0.11), 0.03, 0.1)])
def test_tissue_from_edge_to_edge(tmp_path, patch):
    assert survey(tmp_path, [patch, patch])[1] == [1, 1]


@pytest.mark.parametrize(
    "ink", [(30, 140, 90), (20, 90, 70), (30, 60, 170), (20, 20, 200), (22, 40, 100), (28, 28, 30), (0, 0, 0)]
)
def test_pen_is_left_out_and_reported(tmp_path, ink):
    result, kept = survey(tmp_path, [GLASS, DARK, ink, GLASS])
    assert kept == [0, 1, 0, 0] and result.pen == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    "patch",
    [
        dyed((0.37, 0.55, 0.75), 0.5, 1.5),  # melanin
        (38, 27, 22),  # melanin so dense that it is nearly black
        dyed((0.65, 0.70, 0.29), 0.8, 1.4),  # packed nuclei under haematoxylin alone
        dyed((0.65, 0.70, 0.29), 0.05, 0.3),
        (125, 140, 190),  # a blued counterstain
    ],
)
def test_pigment_and_haematoxylin_are_tissue(tmp_path, patch):
    result, kept = survey(tmp_path, [GLASS, patch, GLASS])
    assert kept == [0, 1, 0] and result.pen == 0


def test_glass_at_the_edge_is_no_hole_however_small(tmp_path):
    patch = DARK.copy()
    patch[:224, :224] = GLASS
    assert survey(tmp_path, [patch, DARK])[1] == [0.75, 1]


def test_glass_a_speck_and_fluorescence_have_no_tissue(tmp_path):
    speck = np.full((SIDE, SIDE, 3), GLASS)
    speck[50:170, 50:170] = DARK[:120, :120]
    for patches, reason in [
        ([GLASS, GLASS], "no tissue"),
        ([speck, GLASS], "no tissue"),
        ([(4, 3, 3), DEPTH * (200, 0, 0)], "no tissue: a dark-field scan, such as fluorescence"),
    ]:
        result, kept = survey(tmp_path, patches)
        assert kept == [0, 0] and result.why_empty(0) == reason and result.blur == 0


@pytest.mark.parametrize("blurred", [0, 2, 4])
def test_the_blur_share_is_the_share_out_of_focus(tmp_path, blurred):
    soft = np.asarray(Image.fromarray(DARK).filter(ImageFilter.GaussianBlur(5)))
    assert survey(tmp_path, [soft] * blurred + [DARK] * (4 - blurred))[0].blur == blurred / 4


def test_real_colorectal_tissue(tmp_path, data):
    with zipfile.ZipFile(data / "histology_tiles" / "kather2016_colorectal.zip") as archive:
        table = pd.read_csv(archive.open("cohort.csv"))

        def patch(label):
            names = table["image"][table["label"] == label].iloc[::14]
            tiles = np.array([Image.open(archive.open(name)) for name in names]).reshape(3, 3, 150, 150, 3)
            return np.vstack([np.hstack(row) for row in tiles])[:SIDE, :SIDE]

        patches = [patch(label) for label in ("EMPTY", "TUMOR", "ADIPOSE", "STROMA", "LYMPHO", "EMPTY")]
    result, kept = survey(tmp_path, patches)
    assert kept == [0, 1, 1, 1, 1, 0] and result.pen == 0 and result.blur < 0.1
    soft = [np.asarray(Image.fromarray(one).filter(ImageFilter.GaussianBlur(4))) for one in patches]
    assert survey(tmp_path, soft)[0].blur > 0.9


@pytest.mark.parametrize("seed", range(30))
def test_morphology_equals_scipy(seed):
    random = np.random.default_rng(seed)
    mask, area = random.random(random.integers(1, 70, 2)) < seed / 29, random.integers(1, 40)
    pieces, _ = ndimage.label(mask)
    np.testing.assert_array_equal(
        without_small(mask, area), mask & (np.bincount(pieces.ravel()) >= area)[pieces]
    )
    np.testing.assert_array_equal(grow(mask, 5), ndimage.binary_dilation(mask, np.ones((5, 5))))
