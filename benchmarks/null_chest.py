"""False alarms of the chest X-ray study, on the demo's images with the groups shuffled among its patients.

Each seed draws the groups, the network's weights, the patients that are mapped, the relocations, the permutations
and the bootstrap afresh. Registration never sees a group, so the demo's is reused.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from benchmarks.measuring import show
from cpath_race.studies.loading import load_study
from cpath_race.studies.running import run_study


def null_run(demo: Path, folder: Path, seed: int, methods: list[str]) -> dict[str, Any]:
    table, study = pd.read_csv(demo / "cohort.csv"), yaml.safe_load((demo / "study.yaml").read_text())
    table["group"] = table.groupby("split")["group"].transform(np.random.default_rng(seed).permutation)
    table.to_csv(folder / "cohort.csv", index=False)
    study["seed"], study["models"]["group"]["training"]["seeds"] = seed, [seed]
    study["cohorts"]["all"] |= {"slide_root": str(demo), "store": str(demo / "features/all")}
    study["analyses"]["saliency"]["methods"] = methods
    del study["analyses"]["frequency"]  # it names no region
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))

    done = run_study(load_study(folder / "study.yaml", folder / "out"))
    assert not done.failed_steps, done.failed_steps
    results = done.results
    found = results[results["verdict"] == "detected"]
    return {
        "seed": seed,
        "largest |Z|": f"{results['estimate'][results['metric'] == 'peak_z'].max():.1f}",
        "mean AUC": f"{results['estimate'][results['analysis'] == 'performance'].iloc[0]:.2f}",
        "tests": int(results["p_adjusted"].count()),
        "detected": ", ".join(found["analysis"].unique()) or "nothing",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder that `cpath-race demo chest-xray` wrote")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--methods", nargs="+", default=[], help="saliency methods; by default all")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(given.demo / "steps", Path(folder, "out/steps"))
        rows = []
        for seed in given.seeds:
            rows.append(null_run(given.demo.absolute(), Path(folder), seed, given.methods))
            print(rows[-1], flush=True)
    show(rows)
    print(f"{sum(row['detected'] != 'nothing' for row in rows)} of {len(rows)} seeds detected something.")


if __name__ == "__main__":
    main()
