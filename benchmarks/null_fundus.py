"""False alarms of the fundus study, on the demo's photographs with the groups shuffled among its patients.

Each seed draws the groups, the split, the network's weights, the patients that are mapped, the folds and the
bootstrap afresh. The other pipelines and their agreement, which gives no verdict, are left out, and occlusion has
the demo's larger window alone, moved by its whole side.
"""

from pathlib import Path
from typing import Any

from benchmarks.null_study import alarms, main, shuffled_study


def null_run(demo: Path, folder: Path, seed: int) -> dict[str, Any]:
    study, marks = shuffled_study(demo, folder, seed), {"landmarks": str(demo / "landmarks.csv")}
    places = {"slide_root": str(demo), "store": str(demo / "features/normalised")}
    study["cohorts"] = {"normalised": study["cohorts"]["normalised"] | places}
    study["models"] = {"group": study["models"]["group"]}
    study["analyses"] = {"performance": None} | {
        name: study["analyses"][name] | marks for name in ("occlusion", "measurements")
    }
    study["analyses"]["occlusion"] |= {"windows": 16, "stride": 16}
    return alarms(study, folder)


if __name__ == "__main__":
    main(null_run, __doc__)
