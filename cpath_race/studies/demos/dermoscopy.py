"""The inputs of the dermoscopy demo: images from four sites, and some labels taken from how they were drawn."""

from pathlib import Path

PATIENTS, LABELLED = 3000, 1000  # the paper labelled 500 images of each sex


def write_inputs(folder: Path) -> None:
    from cpath_race.cohorts import write_table
    from cpath_race.synthetic.dermoscopy import HELD_OUT, RATES, draw_lesions, lesion_table

    table = lesion_table(PATIENTS)
    draw_lesions(table, folder)
    held_out = table["site"].isin(HELD_OUT)
    cohort = table.drop(columns=list(RATES)).assign(split=held_out.map({True: "test", False: "train"}))
    write_table(cohort, folder / "cohort.csv")
    write_table(table[~held_out][:LABELLED][["image", *RATES]], folder / "concepts.csv")
