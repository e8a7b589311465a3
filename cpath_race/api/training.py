"""``cpath_race.train``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from cpath_race.api.arguments import checked, several, validated
from cpath_race.api.model import Model
from cpath_race.api.results import check_not_overwritten, check_split, publish
from cpath_race.artifacts import StrPath, output_folder
from cpath_race.cohorts import Columns, Table, read_cohort, write_table
from cpath_race.errors import InputError, counted, listing
from cpath_race.features import FeatureStore, StoreLike, open_store
from cpath_race.models.classifier import Card
from cpath_race.models.loading import EncoderLike, encoder_name
from cpath_race.models.tuned import tuned_folder
from cpath_race.progress import log
from cpath_race.training.bags import remember_bag
from cpath_race.training.seen import SPLIT, sides
from cpath_race.training.settings import Settings
from cpath_race.training.task import Task, describe_left_out, make_task


@checked
def train(
    cohort: Table,
    store: StoreLike,
    label: str,
    out: StrPath | None = None,
    *,
    encoder: EncoderLike | None = None,
    seed: int | Sequence[int] | None = None,
    folds: int | None = None,
    keep_together: str | None = None,
    keep_split: StrPath | None = None,
    bag: str | None = None,
    uncertain: str = "drop",
    blank: str | None = None,
    device: str | None = None,
    slide_column: str | None = None,
    id_column: str | None = None,
    patient_column: str | None = None,
    **settings: Any,
) -> Model:
    """Train attention MIL to read ``label``, and measure it on held-out patients.

    ``out`` receives the model, its split, held-out predictions, results and report. ``settings`` are
    ``epochs`` and the others that ``docs/training.md`` lists. With ``folds`` every patient is held out
    once, and the saved model is trained on them all. Slides that share a value of the column ``bag`` form
    one bag. ``uncertain`` and ``blank`` say what labels of -1 and empty cells mean.
    """
    chosen = validated(Settings, **{"seeds": None if seed is None else several(seed)} | settings)
    own = encoder if isinstance(encoder, nn.Module) else None
    settled = own is not None and isinstance(
        store, FeatureStore
    )  # a module's tuned features have another name
    features = open_store(store, None if encoder is None or settled else encoder_name(encoder))
    table = read_cohort(cohort, Columns(slide_column, id_column, patient_column))
    task = make_task(table, features, label, _saved_split(keep_split), uncertain, blank)
    task = task.bagged(bag) if bag else task
    if folded := folds is not None or bool(keep_together):
        task = _folded(task, 3 if folds is None else folds, keep_together)
    else:
        check_split(task.table, task.label, "add patients, or use --folds")
    if tuned_folder(out):
        raise InputError(
            f"{out} holds a fine-tuned encoder, whose split would be lost. Choose another folder."
        )
    check_not_overwritten(cohort, out)
    folder = None if out is None else output_folder(out)
    notes = describe_left_out(task.left_out)
    for note in notes:
        log.warning(note)

    held_out, scored = task.side("val", "test"), {}
    if folded:
        scored["cross-validation"] = task.side("train").out_of_fold(lambda part: part.fit(chosen, device))
    classifier = task.side("train").fit(chosen, device)
    remember_bag(classifier, bag)
    for split in ("val", "test"):
        if (held_out.table["split"] == split).any():
            scored = {split: held_out.side(split).predict(classifier, task.classes)} | scored

    model = Model(classifier, own)
    model._split = task.table[["slide", "patient", "split"]]
    if folder:
        classifier.save(folder)
        write_table(task.table.filter(["slide", "patient", "split", "fold"]), folder / SPLIT)
    publish(model, scored, task.table, notes, _methods(classifier.card, task, keep_together, folded), folder)
    return model


def _saved_split(path: StrPath | None) -> dict[str, str] | None:
    if path is None:
        return None
    saved = read_cohort(Path(path, SPLIT) if Path(path).is_dir() else path)
    return sides(pd.DataFrame({"patient": saved.patients, "split": saved.column("split")}))


def _folded(task: Task, folds: int, together: str | None) -> Task:
    """Folds replace the validation set. A test set that the table names stays apart."""
    test = task.table["split"] == "test"
    pool = task.where(~test).with_folds(folds, together).table.assign(split="train")
    return replace(task, table=pd.concat([pool.astype({"fold": "Int64"}), task.table[test]]))


def _methods(card: Card, task: Task, together: str | None, folded: bool) -> list[str]:
    done = card.training
    methods = [
        f"Features are from {card.recipe}, with its weights frozen. A gated-attention model with a head for "
        f"each class was trained on {counted(done['slides'], 'slide')} for {counted(done['epochs'], 'epoch')}, "
        f"{done['batch_size']} a step, with class weights. Probabilities are averaged over "
        f"{counted(len(card.seeds), 'seed')} ({listing(card.seeds)}). No held-out slide chose a checkpoint.",
    ]
    if folded:
        whole = f"each {together} and patient" if together else "each patient"
        methods.append(
            f"Cross-validation used {task.table['fold'].nunique()} folds that keep {whole} whole. Its intervals "
            "resample the out-of-fold scores without refitting, so they are somewhat too narrow. The saved "
            "model was trained on all the folds."
        )
    return methods
