"""A fine-tuned encoder of format 1 must open for ever. Never make its archive again; add one for a new format."""

import shutil
from pathlib import Path

import numpy as np

import cpath_race as cr


def test_the_encoder_opens_and_encodes_as_it_did(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("encoder-format-1.zip"), tmp_path)
    store = cr.extract(tmp_path / "scene.png", tmp_path / "store", tmp_path / "encoder")
    assert (store.recipe.modality, store.recipe.tile_size) == ("radiograph", 32)
    expected = np.load(tmp_path / "features.npy")
    np.testing.assert_allclose(store["scene"].features, expected, atol=0.01 * expected.std())
