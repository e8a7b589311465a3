import shutil
from pathlib import Path

import numpy as np

from tests.builders import planted_cohort
from tests.studies.builders import run_file


def test_a_study_file_of_format_1_runs(tmp_path):
    table, _ = planted_cohort(tmp_path / "store", patients=60, tiles=6)
    table["site"], table["code"] = (
        np.resize(["x", "y", "z"], 60),
        np.resize(["L40", "L30", "L30", "L30", "K64"], 60),
    )
    table.to_csv(tmp_path / "cohort.csv", index=False)
    study = shutil.copy(Path(__file__).with_name("format-1.yaml"), tmp_path)
    results = run_file(Path(study)).results
    assert set(results["analysis"]) == {"cohort", "performance"}
    aucs = results.query("metric == 'auc' and class_name == 'macro'").set_index("condition")["estimate"]
    assert aucs[["all", "strict", "control"]].min() > 0.9
