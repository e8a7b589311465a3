"""How well a concept was learnt, and how common it is in each group."""

import numpy as np
import pandas as pd

from cpath_race.audits.labelling import agreement_rows, uneven_groups
from cpath_race.errors import counted, listing
from cpath_race.explain.concept_labels import VALUES, YES
from cpath_race.stats.intervals import Effort, fewer_side, never_certain, patient_auc, widened
from cpath_race.stats.performance import MIN_PATIENTS
from cpath_race.stats.proportions import patient_counts, wilson
from cpath_race.stats.results import Row

WELL_LEARNT = 0.8


def unlearnable(examples: pd.DataFrame) -> str:
    """Why a concept cannot be learnt from these labelled images; empty if it can."""
    if not len(examples):
        return "no image is labelled yet"
    if examples["label"].nunique() == 1:
        return (
            f"it has one value, “{examples['label'].iloc[0]}”, in {counted(len(examples), 'labelled image')}"
        )
    patients = examples.groupby("label")["patient"].nunique()
    if patients.min() < MIN_PATIENTS:
        few = counted(patients.min(), "patient")
        return f"“{patients.idxmin()}” is labelled in only {few}, and {MIN_PATIENTS} are needed"
    return ""


def learning_rows(checked: pd.DataFrame, groups: list[str], seed: int) -> list[Row]:
    """The AUC, then accuracy and recall over all and in each of ``groups``.

    ``checked`` has each example's ``patient``, ``group``, ``label`` and held-out ``margin``.
    """
    present, patients = (checked["label"] == YES).to_numpy(), pd.factorize(checked["patient"], sort=True)[0]
    auc = patient_auc(checked["margin"].to_numpy(), present, patients, Effort(seed=seed))
    judged = checked.assign(phenotype=checked["label"], given=np.take(VALUES, checked["margin"] > 0))
    cautions = ["it is poorly learnt, so label more images"] * bool(auc.value < WELL_LEARNT)
    if uneven := uneven_groups(judged, seed):
        cautions.append(f"it is labelled less accurately in group {listing(uneven)}")
    fewer = fewer_side(present, patients)
    row = {
        "metric": "auc",
        "patients": patients.max() + 1,
        "slides": len(checked),
        "note": "; ".join(cautions),
    }
    return [row | never_certain(widened(auc, fewer), fewer), *agreement_rows(judged, groups, seed)]


def prevalence_rows(images: pd.DataFrame, labels: pd.Series) -> list[Row]:
    """The share of each group's images that show the concept. Each patient counts once."""
    rows = []
    for group, own in images[images["group"] != ""].groupby("group"):
        events, total = patient_counts((labels[own.index] == YES).to_numpy(), own["patient"].to_numpy(str))
        low, high = wilson(events, total)
        start = {"metric": "prevalence", "group": group, "patients": own["patient"].nunique()}
        rows.append(start | {"estimate": events / total, "low": float(low), "high": float(high)})
    return rows
