"""The main job through the real commands: slides, features, a model, predictions and maps."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import cpath_race as cr
from tests.builders import skin_slide


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("job")
    rows = []
    for number in range(20):
        skin_slide(folder / f"slides/{number:03d}.svs", number, (720, 640), granules=number % 2)
        rows.append(
            {"slide": f"slides/{number:03d}.svs", "MRN": f"patient-{number}", "group": "AB"[number % 2]}
        )
    table = pd.DataFrame(rows).assign(split=["train"] * 12 + ["test"] * 8)
    table.to_csv(folder / "cohort.csv", index=False)
    store = cr.extract(folder / "cohort.csv", folder / "store", **tiny)
    cr.train(folder / "cohort.csv", store, "group", folder / "model", seed=0, epochs=15)
    return folder


def test_the_planted_group_is_read_from_held_out_slides(job):
    results = pd.read_csv(job / "model/results.csv")
    macro = results.query("metric == 'auc' and class_name == 'macro'").iloc[0]
    assert (macro.condition, macro.patients) == ("test", 8)
    assert macro.estimate >= 0.9
    assert "data:image/png" in (job / "model/report.html").read_text()


def test_the_models_own_files_hold_no_patient(job):
    for name in ("model.json", "model.safetensors"):
        assert b"patient-" not in (job / "model" / name).read_bytes()


def test_files_and_stored_bags_give_the_same_predictions(job, command, tmp_path):
    arguments = ("predict", job / "model", job / "cohort.csv", "--out")
    assert command(*arguments, tmp_path / "pixels.csv")[0] == 0
    assert command(*arguments, tmp_path / "bags.csv", "--store", job / "store")[0] == 0
    pixels, bags = (pd.read_csv(tmp_path / name, dtype={"slide": str}) for name in ("pixels.csv", "bags.csv"))
    assert list(pixels.columns[:6]) == ["slide", "predicted", "p_A", "p_B", "patient", "split"]
    assert pixels["slide"][7] == "007"
    np.testing.assert_allclose(pixels["p_B"], bags["p_B"], atol=1e-4)


def test_another_file_with_a_stored_name_is_read_afresh(job, tmp_path):
    model = cr.load_model(job / "model")
    impostor = shutil.copy(job / "slides/001.svs", tmp_path / "000.svs")
    seen = model.predict(impostor, job / "store")["p_B"][0]
    assert seen == pytest.approx(model.predict("001", job / "store")["p_B"][0], abs=1e-4)


def test_attention_writes_a_folder_for_each_slide(job, command, tmp_path):
    status, _ = command("attention", job / "model", job / "slides/001.svs", "--out", tmp_path)
    assert status == 0
    assert {path.name for path in (tmp_path / "001").iterdir()} == {
        "A.png",
        "B.png",
        "tiles.geojson",
        "tiles.csv",
    }
    tiles = json.loads((tmp_path / "001/tiles.geojson").read_text())["features"]
    assert len(tiles) == len(cr.open_store(job / "store")["001"])


def test_a_broken_slide_fails_alone(job, tiny, command, tmp_path):
    shutil.copy(job / "slides/000.svs", tmp_path / "good.svs")
    (tmp_path / "empty.svs").touch()
    (tmp_path / "half.svs").write_bytes((job / "slides/000.svs").read_bytes()[:30_000])
    skin_slide(tmp_path / "unscaled.svs", mpp=None)
    encoder = ("--encoder", tiny["encoder"], "--weights", tiny["weights"])
    status, printed = command("extract", tmp_path, "--store", tmp_path / "store", *encoder)
    assert status == 1
    assert list(cr.open_store(tmp_path / "store")) == ["good"]
    assert "empty: The file is empty" in printed
    assert "half: " in printed
    assert "--slide-mpp" in printed


def test_other_settings_are_refused_and_the_same_ones_resume(job, tiny, command):
    arguments = ("extract", job / "slides", "--store", job / "store", "--encoder", tiny["encoder"])
    status, printed = command(*arguments, "--weights", tiny["weights"], "--mpp", 1)
    assert status == 2
    assert "mpp is 0.5, not 1.0" in printed
    status, printed = command(*arguments, "--weights", tiny["weights"])
    assert status == 0
    assert "20 already stored" in printed


def test_check_shows_groups_and_missing_files(job, command, tmp_path):
    (tmp_path / "t.csv").write_text("slide;Patient ID;race\n000;1;A\n001.svs;2;a \ngone;3;[Not Available]\n")
    status, printed = command("check", tmp_path / "t.csv", "--label", "race", "--slide-root", job)
    assert status == 1
    for expected in (
        "3 slides of 3 patients",
        "2 found, 1 missing",
        "1 [Not Available]",
        "'a' as 'A'",
        "002.svs",
    ):
        assert expected in printed


def test_seeds_may_follow_one_flag_and_four_patients_a_class_make_no_claim(job, command, tmp_path):
    arguments = ("train", job / "cohort.csv", "--store", job / "store", "--label", "group", "--out", tmp_path)
    status, printed = command(*arguments, "--seed", 3, 4, "--epochs", 8)
    assert status == 0
    assert json.loads((tmp_path / "model.json").read_text())["seeds"] == [3, 4]
    assert "too few to be sure" in printed
