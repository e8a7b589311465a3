import numpy as np
import pandas as pd
import pytest

from cpath_race.cohorts.splits import assign_folds, split_patients
from cpath_race.errors import InputError


def cohort(patients, seed=0):
    """One to three slides a patient; a fifth are of group B; eight sites."""
    slides = np.repeat(np.arange(patients), np.arange(patients) % 3 + 1)
    table = pd.DataFrame({"patient": [f"P{n}" for n in slides], "label": np.where(slides % 5, "A", "B")})
    return table.assign(site=[f"site{n % 8}" for n in slides]).sample(frac=1, random_state=seed)


def sides(table, **options):
    split = split_patients(table["patient"], table["label"], **options)
    assert split.groupby(table["patient"]).nunique().max() == 1
    return split.groupby(table["patient"]).first().to_dict()


def held_out(table, split):
    return table[table["patient"].map(split) != "train"].groupby("label")["patient"].nunique().to_dict()


def test_patients_are_split_by_label_whatever_the_order_of_rows():
    table = cohort(100)
    assert held_out(table, sides(table)) == {"A": 16, "B": 4}
    assert held_out(table, sides(table, share=0.5)) == {"A": 40, "B": 10}
    assert sides(table) == sides(cohort(100, seed=1)) != sides(table, seed=1)


def test_a_kept_split_stays_as_the_cohort_grows():
    before, table = sides(cohort(50)), cohort(100)
    after = sides(table, kept=before, seed=3)
    assert before.items() <= after.items() and held_out(table, after) == {"A": 16, "B": 4}


def test_a_class_of_two_is_on_both_sides_and_a_class_of_one_is_learnt():
    table = pd.DataFrame({"patient": list("pqr"), "label": list("AAB")})
    assert held_out(table, sides(table)) == {"A": 1}


def test_folds_keep_patients_whole_and_labels_even():
    table = cohort(100)
    table["fold"] = assign_folds(table["patient"], table["label"], 5)
    assert table.groupby("patient")["fold"].nunique().max() == 1
    assert table.groupby(["label", "fold"])["patient"].nunique().tolist() == [16] * 5 + [4] * 5


def test_folds_keep_sites_whole_and_join_sites_that_share_a_patient():
    table = cohort(80).reset_index(drop=True)
    table.loc[table.index[table["patient"] == "P1"][0], "site"] = "site2"
    folds = assign_folds(table["patient"], table["label"], 3, table["site"]).groupby(table["site"]).unique()
    assert all(len(one) == 1 for one in folds) and folds["site1"] == folds["site2"]
    assert set(np.concatenate(folds.tolist())) == {0, 1, 2}
    with pytest.raises(InputError, match="8 folds from 7 groups of 'site'"):
        assign_folds(table["patient"], table["label"], 8, table["site"])
