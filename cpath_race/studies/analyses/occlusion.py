"""``occlusion``: signed maps at several window sizes, and each marked region's share of them."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, cast

import numpy as np
import pandas as pd
from pydantic import Field

from cpath_race.artifacts import key, write_file
from cpath_race.audits.occlusion import region_rows, region_values
from cpath_race.cohorts import write_table
from cpath_race.errors import InputError, counted, listing
from cpath_race.explain.anatomy import read_anatomy, region_masks, within
from cpath_race.explain.saliency import Options, saliency_maps
from cpath_race.explain.saliency.result import VERSION, viewable
from cpath_race.explain.saliency.subjects import class_number
from cpath_race.progress import progress
from cpath_race.reports.occlusion import Shown, map_picture, occlusion_findings, region_table
from cpath_race.reports.page import Picture, Table
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.designs import Design
from cpath_race.studies.models import predictions
from cpath_race.studies.pixels import check_images, held_out_networks, stream_pixels
from cpath_race.studies.sampling import held_out_patients, positive_class
from cpath_race.studies.schema import File, ModelName, Several
from cpath_race.studies.study import Study

_EXAMPLES, _MOST_CLASSES = 2, 4
_WANTED = (
    "To share them among regions it needs 'landmarks': a table of slide, landmark, x, y, width and height, with "
    "boxes in held-out images."
)
_PIXELS = "Boxes are in the file's own pixels."
_METHOD = (
    "For occlusion, a grey square was centred on points {stride} apart, and the fall in the {score} of {positive} was "
    "stored at its centre. One image of each of {patients} was mapped. A region's evidence is the map's mean inside it "
    "less the mean outside. That is compared between the true classes by Mann and Whitney's test, with Holm's "
    "correction over regions and windows."
)
_LIMIT = (
    "A grey square is unlike anything that the model was trained on, and it hides one place at a time: evidence "
    "that is spread out, or repeated elsewhere, barely shows. A region also passes the test if covering it only "
    "confuses a model that reads the class elsewhere."
)


class Occlusion(Analysis):
    title = "Where covering the image changes the answer"

    model: ModelName = ""
    landmarks: File | None = None
    positive: str | None = None
    windows: Several[Annotated[int, Field(ge=1)]] = Field((10, 15, 25), min_length=1, max_length=8)
    """Sides of the square, in the pixels that the model sees."""
    stride: int | None = Field(None, ge=1)
    patients: int = Field(60, ge=1, le=1000)
    """Of each class."""
    logits: bool = False

    def trained(self, study: Study) -> list[Design]:
        return [study.design(self.model)]

    def check(self, study: Study) -> None:
        design = study.design(self.model)
        check_images(study, design.cohort)
        positive_class(design, self.positive)
        read_anatomy(self.landmarks, study.root(design.cohort).cohort.ids)
        if (side := study.encoders[design.encoder].tile_size) and max(self.windows) > side:
            raise InputError(
                f"A window of {max(self.windows)} px is larger than the model's {side} px. Lower it."
            )

    def run(self, study: Study, folder: Path) -> Outcome:
        design = study.design(self.model)
        positive, windows = positive_class(design, self.positive), sorted(set(self.windows))
        marks, notes = read_anatomy(self.landmarks, study.root(design.cohort).cohort.ids)
        boxed = set(marks["slide"][marks["width"] > 0])
        sample = held_out_patients(design, design.label, design.task.classes, self.patients, boxed)
        scores = predictions(design).set_index("slide")[f"p_{positive}"]
        shown, boxes, values, unseen = dict[str, Shown](), [], [], []
        for id, pixels, box, maps in self._maps(design, sample, positive, windows, folder):
            regions = region_masks(within(marks[marks["slide"] == id], box), len(pixels))
            title = f"{sample['group'][id]}: P({positive}) {scores[id]:.2f}"
            shown[id], field = Shown(title, pixels, maps, regions), _field(design, len(pixels))
            boxes.append(box)
            unseen += [f"{name} in {id}" for name, region in regions.items() if not region[field].any()]
            values += [
                {"slide": id, "region": name, "window": window, "positive": sample["group"][id] == positive}
                | found
                for name, region in regions.items()
                for window, one in zip(windows, maps, strict=True)
                if (found := region_values(one, region, field))
            ]
        if unseen:
            notes.append(f"Left out, as they lie outside what the model sees: {listing(unseen)}. {_PIXELS}")
        stack = np.stack([line.maps for line in shown.values()])
        np.savez(
            folder / "maps.npz", version=VERSION, slides=list(shown), windows=windows, maps=stack, boxes=boxes
        )
        score, count = "logit" if self.logits else "probability", counted(len(sample), "held-out patient")
        rows = [
            {"metric": "largest_change", "window": window, "patients": len(sample), "estimate": float(change)}
            for window, change in zip(windows, np.median(abs(stack).max(axis=(2, 3)), axis=0), strict=True)
        ]
        blocks: list[str | Picture | Table] = [*_pictures(shown, sample, windows, positive, score), *notes]
        findings = [f"Occlusion maps were drawn for {count}. {_WANTED}"]
        if values:
            write_table(pd.DataFrame(values), folder / "regions.csv")
            rows = region_rows(pd.DataFrame(values), study.seed) + rows
            findings = occlusion_findings(results_table(rows), design.label)
            blocks.insert(0, region_table(results_table(rows)))
        start = {
            "condition": design.cohort,
            "encoder": design.encoder,
            "label": design.label,
            "class_name": positive,
        }
        stride = f"{self.stride} px" if self.stride else "half its side"
        method = _METHOD.format(stride=stride, score=score, positive=positive, patients=count)
        return Outcome([start | row for row in rows], findings, blocks, [method], [_LIMIT])

    def _maps(
        self, design: Design, sample: pd.DataFrame, positive: str, windows: list[int], folder: Path
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """Each image's id, picture, box and maps. These can take hours, so each is kept for a run that resumes."""
        options = [Options(window=window, stride=self.stride, logits=self.logits) for window in windows]
        with progress("Occluding", len(sample)) as advance:
            for network, task in held_out_networks(design):
                target = class_number(network.classes, positive)
                ids = sample.index.intersection(task.table["slide"])
                for block in stream_pixels(design, ids.tolist()):
                    for id, pixels, box in zip(*block, strict=True):
                        if not (kept := folder / "finished" / f"{key(id)}.npy").exists():
                            maps = [
                                saliency_maps(network, pixels[None], "occlusion", target, one)
                                for one in options
                            ]
                            np.save(buffer := io.BytesIO(), np.concatenate(maps))
                            write_file(kept, buffer.getvalue())
                        advance(1)
                        yield id, viewable(pixels.permute(1, 2, 0).numpy()), box, np.load(kept)


def _field(design: Design, side: int) -> np.ndarray:
    """The pixels that show anatomy. Counting a fundus photograph's blank corners would enrich every region."""
    recipe, offsets = design.task.store.recipe, (np.arange(side) + 0.5) * 2 / side - 1
    radius = (0.9 if recipe.options.get("graham") else 1) / cast(float, recipe.options.get("field", 1))
    return np.hypot(offsets, offsets[:, None]) <= (radius if recipe.modality == "fundus" else np.inf)


def _pictures(
    shown: dict[str, Shown], sample: pd.DataFrame, windows: list[int], positive: str, score: str
) -> list[Picture]:
    classes = list(sample.groupby("group").groups.items())[:_MOST_CLASSES]
    examples = [shown[id] for _, ids in classes for id in ids[:_EXAMPLES]]
    means = [
        Shown(
            f"{name}: mean of {len(ids)}",
            np.mean([shown[id].pixels for id in ids], axis=0) / 255,
            np.mean([abs(shown[id].maps) for id in ids], axis=0),
            {},
        )
        for name, ids in classes
    ]
    caption = (
        f"Held-out images, chosen at random. Red is evidence for {positive}: covering it lowers that {score}. Blue is "
        "evidence against. Marked regions are outlined."
    )
    return [
        map_picture(examples, windows, "examples", caption),
        map_picture(
            means, windows, "means", "The mean size of the change. The images are not aligned.", signed=False
        ),
    ]
