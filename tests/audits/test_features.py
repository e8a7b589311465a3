"""Encoding, confounding and use."""

import numpy as np
import pytest
from scipy.special import expit

import cpath_race as cr
from benchmarks.calibration import images
from tests.audits.builders import row, skewed_cohort, verdicts
from tests.builders import store_of


def single_tiles(path, table, vectors, encoder="synthetic"):
    return store_of(path, dict(zip(table["slide"], vectors[:, None], strict=True)), encoder)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    return images.extracted_images(tmp_path_factory.mktemp("images"), 1100)


@pytest.mark.parametrize("kind", images.TRUE)
def test_each_synthetic_cohort_gets_its_verdicts_from_pixels(pool, kind):
    """So few patients can rule out only a wide margin. The calibration benchmark does this at the default one."""
    table = images.cohort(pool[0], kind, 400, 500, np.random.default_rng(0))
    results = images.whole_pipeline(table, pool[1], auc_margin=0.15, rate_margin=0.25, sweep=False)
    found = verdicts(results)
    if kind == "encoded but unused":  # any fitted model gives a readable mark a little weight by chance
        found |= {
            name: "negligible"
            for name in ("dependence", "harm")
            if name in set(results["analysis"][results["small"].eq(True)])
        }
    assert len(found) == 5
    assert found == {name: "detected" if name in images.TRUE[kind] else "negligible" for name in found}


def test_encoders_are_compared_and_shortcuts_ranked(tmp_path):
    table, _, vectors = skewed_cohort(tmp_path / "store", 160, 160)
    random = np.random.default_rng(1)
    single_tiles(tmp_path / "store", table, random.standard_normal(vectors.shape), "z-noise")
    table = table.assign(
        scanner=np.where(vectors[:, 2] > 0, "new", "old"),
        weight=random.normal(70, 9, len(table)),
        id=table.index,
    )
    results = cr.audit(
        table.drop(columns="id").assign(note=table["slide"]),
        "group",
        "disease",
        store=tmp_path / "store",
        questions="encoding",
        out=tmp_path,
    ).results
    tests = results.dropna(subset="verdict").set_index("encoder")["verdict"].to_dict()
    assert tests == {"synthetic": "detected", "z-noise": "inconclusive"}
    assert row(results, metric="auc_difference", versus="synthetic")["high"] < -0.2
    ranked = results.query("metric == 'shortcut_auc' and encoder == 'synthetic'").set_index("condition")
    assert ranked["rank"].idxmin() == "group"
    assert ranked["estimate"]["scanner"] > 0.95 and ranked["association"]["scanner"] < 0.03
    assert ranked["low"]["weight"] < 0.5
    assert "note" in row(results, metric="columns_skipped")["note"]


def test_a_group_that_only_a_nonlinear_probe_can_read_is_detected(tmp_path):
    table, _, vectors = skewed_cohort(tmp_path / "unused", 0, 400, encoded=0)
    vectors[table["group"] == "B", 2:] *= 3
    results = cr.audit(
        table, "group", store=single_tiles(tmp_path / "store", table, vectors), questions="encoding"
    ).results
    test = row(results, metric="auc")
    assert (test["verdict"], test["probe"], test["patients"]) == ("detected", "forest probe", 200)


def test_a_site_signature_is_told_from_a_group_signature(tmp_path):
    table, _, vectors = skewed_cohort(tmp_path / "unused", 400, 600, skew=0, encoded=0)
    random = np.random.default_rng(0)
    site = random.integers(0, 3, len(table)) + 3 * (
        random.random(len(table)) < np.where(table["group"] == "B", 0.8, 0.2)
    )
    store = single_tiles(tmp_path / "store", table, np.column_stack([vectors, 6 * np.eye(6)[site]]))
    options = {"store": store, "questions": "confounding", "auc_margin": 0.12}
    found = cr.audit(table.assign(site=site), "group", "disease", confounders="site", out=tmp_path, **options)
    results = found.results
    assert "explained by the recorded confounders" in repr(found)
    assert row(results, metric="pooled_auc")["low"] > 0.7 and row(results, metric="metadata_auc")["low"] > 0.7
    assert row(results, metric="share_explained")["estimate"] == pytest.approx(1, abs=0.25)
    assert (
        row(results, condition="site-preserved folds")["estimate"]
        < 0.6
        < row(results, condition="patient folds")["low"]
    )
    assert row(results, condition="group against site")["estimate"] < 0.1
    determined = cr.audit(table.assign(site=table["group"]), "group", confounders="site", **options).results
    assert (
        "fully determined by site"
        in row(determined, metric="conditional_auc", verdict="not estimable")["note"]
    )


def test_use_is_a_verdict_on_the_audited_score(tmp_path):
    table, store, vectors = skewed_cohort(tmp_path / "store", 400, 500)

    def use(table, weight, severity=0, **options):
        plainer = (table["disease"] == "yes") & (table["group"] == "B")
        scored = table.assign(p=expit(vectors[:, 0] + weight * vectors[:, 1] + severity * plainer))
        return cr.audit(
            scored, "group", "disease", "p", store=store, questions="use", **{"sweep": False} | options
        ).results

    leaning = use(table, 0.8, sweep=True, out=tmp_path)
    assert verdicts(leaning) == {"use": "detected"}
    assert row(leaning, metric="sweep_correlation")["estimate"] > 0.4
    assert (leaning["metric"] == "sweep_conditional_auc").sum() == 75
    ignoring = use(table, 0, auc_margin=0.1)
    assert verdicts(ignoring) == {"use": "negligible"}
    assert row(ignoring, metric="twin_fall")["low"] > 0.1
    assert verdicts(use(table, 0, severity=2)) == {"use": "inconclusive"}
    # Without its training rows, a table cannot clear a model whose score differs by group.
    assert verdicts(
        use(table.assign(disease=table["disease"].mask(table["split"] == "train")).drop(columns="split"), 0.8)
    ) == {"use": "inconclusive"}
    one_sided = table.assign(
        disease=table["disease"].mask((table["split"] == "train") & (table["group"] == "B"), "yes")
    )
    assert "B has only 0 training patients without" in row(use(one_sided, 0.8), metric="reliance")["note"]


def test_a_model_gives_its_split_and_its_last_layer(tmp_path):
    table, store, _ = skewed_cohort(tmp_path / "store", 300, 0, tiles=3)
    table = table.drop(columns="split")
    model = cr.train(table, store, label="disease", out=tmp_path / "model", epochs=2, seed=0)
    scored = model.predict(table, store)
    scored.loc[scored["slide"] == model.predictions["slide"][0], "slide"] = "absent"
    found = cr.audit(scored, "group", "disease", store=store, model=tmp_path / "model", questions="encoding")
    assert row(found.results, condition="split train")["estimate"] == 300 - len(model.predictions)
    assert row(found.results, condition="no features")["estimate"] == 1
    assert row(found.results, metric="auc", encoder="the model's last layer")["verdict"] == "detected"
    with pytest.raises(cr.CpathRaceError, match="can be found in the store"):
        cr.audit(scored.assign(slide="x" + scored["slide"]), "group", "disease", store=store)
