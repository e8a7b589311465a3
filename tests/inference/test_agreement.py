"""The fast path against a plain OpenSlide and timm computation."""

import numpy as np
import openslide
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms.functional import normalize, to_tensor

import cpath_race as cr
from cpath_race.synthetic.pyramids import write_slide
from cpath_race.synthetic.skin import skin_section


def plain_features(path, boxes, encoder, weights):
    network = timm.create_model(encoder.removeprefix("timm:")).eval()
    network.load_state_dict(load_file(weights))
    network.reset_classifier(0)
    slide, config = openslide.OpenSlide(path), network.pretrained_cfg
    regions = (slide.read_region((x, y), 0, (w, h)).convert("RGB") for x, y, w, h in boxes.tolist())
    tiles = torch.stack(
        [to_tensor(region.resize((224, 224), Image.Resampling.BICUBIC)) for region in regions]
    )
    return network(normalize(tiles, config["mean"], config["std"])).detach()


def assert_agrees(path, bag, tiny):
    ours, plain = torch.tensor(bag.features).float(), plain_features(path, bag.boxes, **tiny)
    assert torch.cosine_similarity(ours, plain).min() > 0.99
    # A random network's features all point much the same way, so also compare what sets tiles apart.
    assert torch.cosine_similarity(ours - ours.mean(0), plain - plain.mean(0)).median() > 0.99


@pytest.mark.parametrize("mpp", [0.25, 0.265, 0.5])
def test_tiles_cover_the_same_microns_and_features_agree(mpp, tiny, tmp_path):
    scene = Image.fromarray(skin_section(np.random.default_rng(0), (960, 800))[0])
    scanned = scene.resize([round(side * 0.5 / mpp) for side in scene.size], Image.Resampling.LANCZOS)
    path = write_slide(tmp_path / "s.svs", np.asarray(scanned), mpp)
    bag = cr.extract(path, tmp_path / "store", tile_size=224, **tiny)["s"]
    assert len(bag) == 12
    np.testing.assert_allclose(bag.boxes[:, 2:] * mpp, 112, rtol=0.002)
    assert_agrees(path, bag, tiny)


def test_the_real_skin_slide_takes_the_fast_path(data, tiny, tmp_path):
    path = data / "slides/CMU-1-Small-Region.svs"
    store = cr.extract(path, tmp_path, tile_size=224, **tiny)
    assert store.facts(path.stem)["reader"] == "jpeg"
    assert 42 <= len(store[path.stem]) <= 78
    assert_agrees(path, store[path.stem], tiny)
