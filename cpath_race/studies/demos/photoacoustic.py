"""The inputs of the photoacoustic demo: patients' calves, and healthy volunteers at three body sites."""

from pathlib import Path

PATIENTS, VOLUNTEERS = 600, 60


def write_inputs(folder: Path) -> None:
    import numpy as np
    import pandas as pd

    from cpath_race.cohorts import write_table
    from cpath_race.synthetic.photoacoustic import SITES, limb_section

    scans = {
        "cohort": [(f"P{n:03d}", n % 2, n // 2 % 2, "calf") for n in range(PATIENTS)],
        "volunteers": [(f"V{n:03d}", n % 2, 0, site) for n in range(VOLUNTEERS) for site in SITES],
    }
    random = np.random.default_rng(0)
    (folder / "scans").mkdir(exist_ok=True)
    for name, listed in scans.items():
        rows = []
        for patient, group, diseased, site in listed:
            path = f"scans/{patient}-{site}.npy"
            np.save(folder / path, limb_section(random, bool(group), bool(diseased), site))
            rows.append([path, patient, "AB"[group], ("healthy", "diseased")[diseased], site])
        table = pd.DataFrame(rows, columns=["image", "patient", "group", "diagnosis", "body_site"])
        write_table(table, folder / f"{name}.csv")
