import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from shapely.geometry import shape

from cpath_race.api.model import Model
from cpath_race.errors import InputError
from cpath_race.explain.heatmaps import Canvas
from cpath_race.features import Backdrop, Bag, Recipe
from cpath_race.models.abmil import ABMIL
from cpath_race.models.classifier import Card, Classifier
from tests.builders import grid_boxes

CLASSES = ("100% $a$", "../b", 'c"')


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    members = [ABMIL(8, 3), ABMIL(8, 3)]
    torch.nn.init.normal_(members[0].head.bias)
    return Classifier(
        Card(label="kind", classes=CLASSES, recipe=Recipe(encoder="e", width=8), seeds=(0, 1)), members
    )


def backdrop(size, origin=(0, 0)):
    jpeg = io.BytesIO()
    Image.new("RGB", (size[0] // 40, size[1] // 40), "white").save(jpeg, "JPEG")
    return Backdrop(jpeg.getvalue(), size, origin, 0.25)


def bag(tiles=30, **more):
    return Bag(
        np.random.default_rng(0).standard_normal((tiles, 8)).astype(np.float16), grid_boxes(tiles), **more
    )


def test_attention_sums_to_one_and_contributions_to_the_logits(classifier):
    seen = Model(classifier).attention(slide := bag(5000))
    logits = classifier(torch.from_numpy(slide.features), torch.tensor([5000]))[:, 0].detach()
    np.testing.assert_allclose(seen.scores.sum(axis=0), 1)
    np.testing.assert_allclose(seen.contributions.sum(axis=0), logits.mean(0), atol=1e-4)
    np.testing.assert_allclose(seen.probabilities, logits.softmax(1).mean(0), atol=1e-4)
    assert seen.contributions.min() < 0 < seen.contributions.max()


def test_saved_files_stay_in_their_folder_and_polygons_count_from_the_scanned_area(classifier, tmp_path):
    seen = Model(classifier).attention(bag(backdrop=backdrop((2000, 1400), origin=(100, 30))))
    seen.save(tmp_path / "maps")
    assert len(list(tmp_path.glob("maps/*.png"))) == len(list(tmp_path.rglob("*.png"))) == 3
    tile = json.loads((tmp_path / "maps/tiles.geojson").read_text())["features"][8]
    assert shape(tile["geometry"]).bounds == (448 - 100, 224 - 30, 672 - 100, 448 - 30)
    assert tile["properties"]["measurements"]['attention_c"'] == pytest.approx(seen.scores[8, 2], rel=1e-4)
    assert seen._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("side", [8960, 896_000])
def test_the_peak_lands_on_its_tile_in_a_wide_slide_even_when_smaller_than_a_pixel(side):
    corners = np.array([(x, y) for y in range(3) for x in range(4)]) * 448 + (side // 2, side // 20)
    boxes, values = np.hstack([corners, np.full_like(corners, 448)]), np.eye(12)[6]
    canvas = Canvas(backdrop((8960, 2240)), boxes * 8960 / side)
    painted = np.asarray(canvas.overlay(values, np.outer(values, [255, 0, 0]).astype(np.uint8))).astype(int)
    peak = np.argwhere(painted[..., 0] - painted[..., 1] > 100).mean(axis=0)[::-1]
    np.testing.assert_allclose(peak + 0.5, (corners[6] + 224) * canvas.picture.width / side, atol=1)


def test_a_bag_of_other_features_is_refused(classifier):
    with pytest.raises(InputError, match="encoder is e, not other"):
        Model(classifier).attention(bag(recipe=Recipe(encoder="other", width=8)))
    with pytest.raises(InputError, match="width is 8, not 5"):
        Model(classifier).attention(Bag(np.ones((3, 5), np.float16), grid_boxes(3)))
