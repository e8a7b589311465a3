"""What format 1 wrote must open for ever. Never make ``format-1.zip`` again; add a file for a new format.

It holds a synthetic store, with a slide of its own part, a packed part and a removal, and a model of it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cpath_race as cr


@pytest.fixture
def saved(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path


def test_the_store_opens_and_verifies(saved, command):
    store, expected = cr.open_store(saved / "store"), json.loads((saved / "expected.json").read_text())
    assert {id: bag.features.sum(dtype=float) for id, bag in store.items()} == expected["sums"]
    assert store["slide"].backdrop.size == (720, 500)
    assert store["packed-1"].sources.tolist() == ["front", "side"]
    assert store.index.removals.covers("withdrawn")
    assert command("store", "verify", saved / "store")[0] == 0


def test_the_model_opens_and_predicts_as_it_did(saved):
    table = cr.load_model(saved / "model").predict(store=saved / "store")
    expected = json.loads((saved / "expected.json").read_text())["p_B"]
    np.testing.assert_allclose(
        table.set_index("slide")["p_B"][list(expected)], list(expected.values()), atol=1e-5
    )
