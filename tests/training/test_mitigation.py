import numpy as np
import pytest

import cpath_race as cr
from cpath_race.stats.conditional import conditional_auc
from cpath_race.stats.metrics import auc
from tests.audits.builders import skewed_cohort

QUICK = {"label": "disease", "seed": 0, "epochs": 12, "batch_size": 48, "learning_rate": 0.001}


def measured(model):
    """How far the held-out scores depend on the group, and their AUC."""
    table, ones = model.predictions, np.ones((1, len(model.predictions)))
    scores, positive = table["p_yes"].to_numpy(), (table["disease"] == "yes").to_numpy()
    return abs(conditional_auc(scores, (table["group"] == "B").to_numpy(), positive)(ones)[0] - 0.5), auc(
        scores, positive
    )(ones)[0]


@pytest.fixture(scope="module", params=[1, 2], ids=["single tiles", "bags"])
def skewed(request, tmp_path_factory):
    table, store, _ = skewed_cohort(tmp_path_factory.mktemp("store"), 480, 600, tiles=request.param, skew=0.3)
    table.loc[:2, "group"] = "unknown"
    return table, store, measured(cr.train(table, store, **QUICK))


@pytest.mark.parametrize("method", ["reweight", "group-dro", "adversary", "leace", "last-layer"])
def test_each_method_halves_a_planted_shortcut_and_saves_like_any_model(skewed, method, tmp_path):
    table, store, (gap, accuracy) = skewed
    longer = {"epochs": 30} if method == "adversary" else {}  # it must first learn to read the group
    model = cr.train(table, store, mitigation=method, attribute="group", **QUICK | longer)
    assert gap > 0.2
    assert measured(model)[0] < gap / 2
    assert measured(model)[1] > accuracy
    model._classifier.save(tmp_path)
    again = cr.load_model(tmp_path).predict(table[table["split"] == "test"], store)
    np.testing.assert_allclose(again["p_yes"], model.predictions["p_yes"], atol=1e-6)


def test_a_cohort_that_cannot_be_balanced_is_refused(tmp_path):
    table, store, _ = skewed_cohort(tmp_path, 40, 20, skew=0.5)
    with pytest.raises(cr.CpathRaceError, match="group A with disease yes, group B with disease no"):
        cr.train(table, store, mitigation="reweight", attribute="group", **QUICK)
    with pytest.raises(cr.CpathRaceError, match="together"):
        cr.train(table, store, mitigation="reweight", **QUICK)
