import subprocess
import sys
from itertools import chain, repeat

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cpath_race.slides.crops import read_boxes
from cpath_race.slides.fallback import OpenSlideCells
from cpath_race.slides.grid import Tiling, lay_grid, tile_geometry
from cpath_race.slides.opening import open_slide
from cpath_race.slides.overview import overview
from cpath_race.slides.slide import Level, Slide
from cpath_race.slides.tissue import Masks
from tests.slides import files


def bare_slide(size, downsamples, cell=256):
    cells = OpenSlideCells(None, 0, (cell, cell), 1)
    return Slide(tuple(Level((int(size[0] / d), int(size[1] / d)), d, cells) for d in downsamples), None)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    size=st.tuples(st.integers(40, 9000), st.integers(40, 9000)),
    mpp=st.floats(0.11, 1.0),
    aspect=st.sampled_from([1, 1.004, 0.97]),
    tiling=st.builds(Tiling, st.sampled_from([0.5, 1.0, 2.0]), st.sampled_from([96, 224, 256])),
    downsamples=st.sampled_from([(1,), (1, 2, 4, 8), (1, 4.0003, 16.002), (1, 3)]),
    cell=st.sampled_from([240, 256, 250]),
)
def test_tiles_span_the_microns_asked_for_and_tile_the_slide(size, mpp, aspect, tiling, downsamples, cell):
    scale, everywhere = (mpp, mpp * aspect), np.ones((20, 30), bool)
    view, tile = tile_geometry(bare_slide(size, downsamples, cell), scale, tiling)
    boxes = lay_grid(view, tile, Masks(everywhere, ~everywhere)).boxes
    assert view.downsample == 1 or view.downsample * max(scale) <= 1.05 * tiling.mpp + 1e-9
    assert (
        np.abs(np.multiply(tile, view.downsample) - tiling.tile_size * tiling.mpp / np.array(scale)).max()
        <= view.downsample / 2 + 1e-9
    )
    if not len(boxes):
        assert tile[0] > view.size[0] or tile[1] > view.size[1]
        return
    starts = [np.unique(boxes[:, axis]) for axis in (0, 1)]
    assert len(boxes) == len(starts[0]) * len(starts[1])
    for axis, side in enumerate(boxes[0, 2:]):
        assert starts[axis][0] == 0 and np.all(np.abs(np.diff(starts[axis]) - side) <= 1)
        assert -1 <= size[axis] - starts[axis][-1] - side < side + view.downsample + 1


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    size=st.tuples(st.integers(260, 600), st.integers(260, 500)),
    cell=st.sampled_from([48, 128, 240]),
    sides=st.lists(st.integers(30, 250), min_size=1, max_size=3, unique=True),
)
def test_streamed_tiles_equal_openslide(tmp_path_factory, tiles_of, size, cell, sides):
    scene = files.stained(600, 500)[: size[1], : size[0]]
    path = files.aperio(tmp_path_factory.mktemp("slide") / "a.svs", [scene], cell=cell)
    reading, grids = tiles_of(path, *(Tiling(0.5, side) for side in sides))
    whole = files.oracle(path)
    for side, grid, tiles in zip(sides, reading.survey.grids, grids, strict=True):
        assert len(tiles) == (size[0] // side) * (size[1] // side)
        assert np.array_equal(tiles, [whole[y : y + h, x : x + w] for x, y, w, h in grid.boxes])


def test_one_scene_at_three_scales_gives_the_same_tiles(tmp_path, tiles_of):
    scene, seen = Image.fromarray(files.stained(240, 170)), []
    for mpp in (0.25, 0.265, 0.5):
        pixels = np.asarray(scene.resize((round(240 / mpp), round(170 / mpp)), Image.Resampling.BICUBIC))
        reading, [tiles] = tiles_of(files.aperio(tmp_path / f"{mpp}.svs", [pixels], mpp), Tiling(0.5, 112))
        microns = reading.survey.grids[0].boxes * mpp
        np.testing.assert_allclose(
            microns, [[x, y, 56, 56] for y in (0, 56, 112) for x in (0, 56, 112, 168)], atol=0.5
        )
        seen.append(np.array([Image.fromarray(tile).resize((112, 112)) for tile in tiles]))
    assert files.error(seen[0], seen[2]) < 4 and files.error(seen[1], seen[2]) < 6
    assert files.error(seen[0], seen[2][::-1]) > 15


@pytest.mark.parametrize(
    ("wanted", "level", "reduce"), [(4, 1, 1), (2, 0, 2), (1.9, 0, 1), (16, 2, 1), (9, 1, 2)]
)
def test_a_downsample_of_4_0003_serves_for_4(wanted, level, reduce):
    slide = bare_slide((9000, 9000), (1, 4.0003, 16.002))
    assert slide.view(wanted).level is slide.levels[level] and slide.view(wanted).reduce == reduce


def test_crops_and_the_overview_show_the_right_place(tmp_path):
    scene = files.stained(700, 520)
    path = files.aperio(tmp_path / "a.svs", [scene, files.shrunk(scene, 4)])
    [crop] = read_boxes(path, np.array([[300, 100, 224, 224]]))
    assert files.error(np.asarray(crop), scene[100:324, 300:524]) < 5
    assert files.error(np.asarray(overview(open_slide(path), 2)[0]), files.shrunk(scene, 2)) < 5


def test_a_huge_slide_of_one_level_is_surveyed_in_bounded_memory_without_scipy(tmp_path):
    columns, rows, tissue = 400, 100, files.jpeg(files.stained(256, 256))  # 7.9 GB of pixels
    band = [b""] * 100 + [tissue] * 7 + [b""] * 293
    tifffile.imwrite(
        tmp_path / "a.tif",
        chain(*repeat(band, 7), repeat(b"", columns * (rows - 7))),
        shape=(rows * 256, columns * 256, 3),
        dtype="uint8",
        tile=(256, 256),
        compression="jpeg",
        bigtiff=True,
    )
    script = (
        "import pathlib, sys, tracemalloc; from cpath_race.slides.survey import *; tracemalloc.start();"
        "boxes = survey_slide(pathlib.Path(sys.argv[1]), 0.5, [Tiling(0.5, 256)]).grids[0].boxes;"
        "print(len(boxes), boxes[0, 0], tracemalloc.get_traced_memory()[1] >> 20, int('scipy' in sys.modules))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "a.tif"], capture_output=True, check=True
    )
    count, left, megabytes, scipy = map(int, printed.stdout.split())
    assert (count, left, scipy) == (49, 25_600, 0) and megabytes < 300
