"""Studies on stored features, which need no pixels."""

import yaml

from cpath_race.studies.loading import load_study
from cpath_race.studies.running import run_study

QUICK = {"seeds": [0], "epochs": 6, "batch_size": 8, "learning_rate": 0.002}


def write_study(folder, table, store, analyses, model=None, cohorts=None, **top):
    """A study file on a table with a ``group`` column. The cohort is ``all`` and the model ``main``."""
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "cohort.csv", index=False)
    study = {
        "version": 1,
        "attribute": "group",
        "cohorts": {"all": {"table": "cohort.csv", "store": str(store.path), "split": {"val": 0.5}}}
        | (cohorts or {}),
        "encoders": [store.recipe.encoder],
        "models": {"main": {"training": QUICK} | (model or {})},
        "analyses": analyses,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study | top, sort_keys=False))
    return folder / "study.yaml"


def run_file(path):
    """Run into ``out`` beside the file. No step may fail."""
    done = run_study(load_study(path, path.parent / "out"))
    assert not done.failed_steps
    return done


def one(results, **columns):
    """The only row of the results with these values."""
    for column, value in columns.items():
        results = results[results[column] == value]
    assert len(results) == 1
    return results.iloc[0]
