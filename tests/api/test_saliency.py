"""Saliency as users ask for it: from a saved model or their own, in Python and on the command line."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import cpath_race as cr
from cpath_race.errors import InputError
from cpath_race.inference.scoring import score_tiles
from tests.builders import skin_slide
from tests.image_builders import Small, image_cohort

OWN = """
from torch import nn

def build():
    model = nn.Sequential(nn.Conv2d(3, 1, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    nn.init.ones_(model[0].weight)
    nn.init.constant_(model[0].bias, -2)
    return model
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny):
    """Radiographs in which group B has a bright square, and a model of that."""
    cohort = image_cohort(tmp_path_factory.mktemp("saliency"), patients=30)
    store = cr.extract(cohort, cohort.parent / "store", **tiny, modality="radiograph", tile_size=32)
    cr.train(cohort, store, "group", cohort.parent / "model", seed=0, epochs=8, learning_rate=0.002)
    return cohort.parent


def square_of(image):
    return np.asarray(Image.open(image)) == 250


def test_a_saved_model_points_at_the_planted_square(folder):
    model, image = cr.load_model(folder / "model"), folder / "images/P001-0.png"
    seen = model.saliency(image, "occlusion", window=8, logits=True)
    assert (seen.class_name, seen.boxes.tolist(), seen.pixels.shape) == (
        "B",
        [[0, 0, 32, 32]],
        (1, 32, 32, 1),
    )
    assert square_of(image).ravel()[seen.maps.argmax()]
    assert seen.probabilities[1] == pytest.approx(model.predict(image)["p_B"][0], abs=0.01)
    other = model.saliency(image, "occlusion", window=8, class_name="a")
    assert other.class_name == "A" and other.maps[0][square_of(image)].mean() < 0
    assert other.overlay().mode == "RGBA"


def test_a_slides_top_tiles_are_the_pixels_that_the_model_scored(tmp_path, tiny):
    files = [skin_slide(tmp_path / f"{n}.svs", n, (560, 480), granules=n % 2) for n in range(4)]
    table = pd.DataFrame({"slide": files, "patient": list("pqrs"), "group": list("ABAB")})
    store = cr.extract(table, tmp_path / "store", **tiny, tile_size=64, mpp=1)
    model = cr.train(table, store, "group", seed=0, epochs=3)
    seen = model.saliency(files[1], "gradient", class_name="B", tiles=3, store=store)
    top = np.argsort(-model.attention(store["1"]).scores[:, 1])[:3]
    assert seen.boxes.tolist() == store["1"].boxes[top].tolist() and seen.maps.shape == (3, 64, 64)
    logits = model._network(torch.tensor(seen.pixels).permute(0, 3, 1, 2)).detach()
    np.testing.assert_allclose(
        logits, score_tiles(model._classifier, store["1"].features[top]).evidence[0], atol=0.01
    )
    with pytest.raises(cr.CpathRaceError, match="its file was not found"):
        model.saliency("1", store=store)


def test_the_command_writes_each_method_and_goes_on_past_a_damaged_image(folder, command, tmp_path):
    (tmp_path / "bad.png").write_bytes(b"half")
    inputs = tmp_path / "bad.png", folder / "images/P001-0.png"
    status, printed = command(
        "saliency",
        folder / "model",
        *inputs,
        "--out",
        tmp_path,
        "--method",
        "linear",
        "--method",
        "rise",
        "--masks",
        8,
    )
    assert status == 1 and "1 slide failed: bad" in printed
    assert {file.name for file in (tmp_path / "P001-0").iterdir()} == {
        f"{method}-B.{ending}" for method in ("linear", "rise") for ending in ("png", "npz")
    }
    saved = np.load(tmp_path / "P001-0/rise-B.npz")
    assert (saved["version"], saved["maps"].shape, saved["boxes"].shape) == (1, (1, 32, 32), (1, 4))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method gradcam", "Did you mean 'grad-cam'"),
        ("--class-name C", "no class 'C'"),
        ("--method gradient --method occlusion --window 99", "larger than the 32 px"),
        ("--tile-size 64", "for your own model"),
    ],
)
def test_the_command_refuses_before_it_writes(folder, command, tmp_path, flags, message):
    status, printed = command(
        "saliency", folder / "model", folder / "images", "--out", tmp_path, *flags.split()
    )
    assert status == 2 and message in printed and not list(tmp_path.iterdir())


def test_the_command_takes_your_own_model(folder, command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(OWN)
    image = folder / "images/P001-0.png"
    arguments = "saliency", f"{tmp_path}/mine.py:build", image, "--out", tmp_path, "--tile-size", 32
    assert command(*arguments)[0] == 0
    found = np.load(tmp_path / "P001-0/grad-cam-1.npz")["maps"][0]
    assert ((found > 0) == (np.asarray(Image.open(image)) >= 250)).all()
    status, printed = command(*arguments, "--modality", "radiograph")
    assert status == 2 and "cannot take a radiograph as [1, 1, 32, 32]" in printed


def test_your_own_model_is_left_as_it_was(folder):
    model, pixels = nn.Sequential(Small(), nn.Linear(8, 3)), torch.randn(3, 20, 28)
    model[1].eval()
    seen = cr.saliency(model, pixels, "guided-backprop", classes=["x", "y", "z"], class_name="z")
    assert seen.maps.shape == (1, 20, 28) and seen._repr_png_().startswith(b"\x89PNG")
    assert model[0].training and not model[1].training and model[0][1].num_batches_tracked == 0
    assert cr.saliency(model, folder / "images/P001-0.png", tile_size=48, class_name=2).class_name == "2"
    for image, keywords, message in [
        (pixels[None], {}, "Give one image"),
        (pixels.permute(1, 2, 0), {}, "cannot take this array"),
        (pixels, {"classes": ["x"]}, "gives 3 classes"),
        (pixels, {"mask": 9}, "Did you mean 'masks'"),
    ]:
        with pytest.raises(InputError, match=message):
            cr.saliency(model, image, **keywords)
