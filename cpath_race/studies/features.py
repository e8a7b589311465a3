"""The steps that give a study its features. An encoder is loaded only when something is missing."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from cpath_race.artifacts import StrPath, key, write_file
from cpath_race.cohorts import Source
from cpath_race.cohorts.files import source_digest
from cpath_race.errors import InputError, SlideError, listing
from cpath_race.features import FeatureStore, create_store, open_store
from cpath_race.inference.extraction import fill_stores
from cpath_race.inference.targets import make_target
from cpath_race.models.loading import encoder_name, find_spec
from cpath_race.slides.readers import Readers

if TYPE_CHECKING:
    from cpath_race.studies.study import Study


def encoder_source(study: "Study", encoder: str) -> str:
    """The encoder's name, or the folder of a fine-tuned one."""
    folder = study.home / encoder
    return str(folder) if "/" in encoder and folder.is_dir() else encoder


def stored_name(study: "Study", encoder: str) -> str:
    return encoder_name(encoder_source(study, encoder))


def check_encoder(study: "Study", encoder: str) -> None:
    """Any name will do for features that a store already holds, such as imported ones."""
    held = any(
        _held(study.store_path(cohort), stored_name(study, encoder)) is not None for cohort in study.cohorts
    )
    if not held and encoder_source(study, encoder) == encoder:
        find_spec(encoder_name(encoder))


@dataclass(frozen=True)
class Extraction:
    """What one table's slides lack."""

    study: "Study"
    cohort: str
    encoders: list[str]
    """Those that have work to do, or whose weights have not yet been compared with the store's."""
    sources: list[Source]
    lacking: int
    failed: dict[str, str]

    def run(self, scheduler: StrPath | None) -> dict[str, str]:
        """Why each slide failed."""
        if not self.encoders:
            return self.failed
        study, entry = self.study, self.study.cohorts[self.cohort].entry
        makers = [
            partial(
                make_target,
                encoder_source(study, name),
                **dict(study.encoders[name]),
                modality=entry.modality,
                options=entry.options,
            )
            for name in self.encoders
        ]
        path = study.store_path(self.cohort)
        stores, failed = extract_sources(self.sources, path, makers, device=study.device, scheduler=scheduler)
        for name, store in zip(self.encoders, stores, strict=True):
            write_file(_receipt(study, self.cohort, name), json.dumps(store.recipe.identity()))
        return self.failed | failed


def plan_extraction(study: "Study", cohort: str, encoders: Sequence[str]) -> Extraction:
    sources = list(study.sources(cohort).values())
    with ThreadPoolExecutor(8) as pool:
        digests = dict(zip(study.sources(cohort), pool.map(_digest, sources), strict=True))
    readable = [source for source in sources if isinstance(digests[source.id], str)]
    unreadable = [id for id, digest in digests.items() if not isinstance(digest, str)]
    needed, lacking, failed = [], set(), {}
    for name in encoders:
        store = _held(study.store_path(cohort), stored_name(study, name))
        if store is None and not readable:
            raise InputError(
                f"None of the files of the cohort {cohort} was found ({listing(digests, 3)}), and no store has "
                f"their {name} features. Check the table's paths, 'slide_root' and 'store'."
            )
        if store is not None and (store.recipe.weights is None or not readable):
            absent = sorted(digests.keys() - {*store, *store.empty})
            failed |= dict.fromkeys(absent, f"The store has no {name} features of it.")
            continue
        failed |= {id: str(digests[id]) for id in unreadable if store is None or store.digest(id) is None}
        missing = {s.id for s in readable if store is None or store.digest(s.id) != digests[s.id]}
        receipt = _receipt(study, cohort, name)
        if (
            store is None
            or missing
            or not receipt.exists()
            or json.loads(receipt.read_text()) != store.recipe.identity()
        ):
            needed.append(name)
        lacking |= missing
    return Extraction(study, cohort, needed, readable, len(lacking), failed)


def tuned_features(study: "Study", folder: Path, frozen: FeatureStore, ids: list[str]) -> FeatureStore:
    """Features from the encoder in ``folder`` of slides that ``frozen`` holds, prepared as they were there."""
    path = folder / "features" / key(frozen.path.name, frozen.recipe.identity())
    encoder, recipe = str(folder / "encoder"), frozen.recipe
    tables = [name for name in study.cohorts if study.store_path(name) == frozen.path]
    files = {id: source for name in tables for id, source in study.sources(name).items()}
    with FileLock(folder / ".features.lock"):
        store = _held(path, None)
        if missing := [files[id] for id in ids if store is None or store.digest(id) != frozen.digest(id)]:
            maker = partial(
                make_target,
                encoder,
                None,
                recipe.mpp,
                recipe.tile_size,
                modality=recipe.modality,
                options=recipe.options,
            )
            (store,), failed = extract_sources(missing, path, [maker], device=study.device, spread=False)
            for id, reason in failed.items():
                raise SlideError(f"The fine-tuned encoder could not read {id}: {reason}")
    assert store is not None
    return store


def _receipt(study: "Study", cohort: str, encoder: str) -> Path:
    """Records which recipe these settings gave, which otherwise takes loading the weights to learn."""
    entry, source = study.cohorts[cohort].entry, encoder_source(study, encoder)
    network = encoder if source == encoder else Path(source)
    folder = study.step_folder("features", network, study.encoders[encoder], entry.modality, entry.options)
    return folder / "recipe.json"


def _held(path: Path, encoder: str | None) -> FeatureStore | None:
    try:
        return open_store(path, encoder)
    except InputError:
        return None


def _digest(source: Source) -> str | SlideError:
    try:
        return source_digest(source)
    except SlideError as error:
        return error


def extract_sources(
    sources: Sequence[Source], path: Path, makers: Sequence[partial], device: str | None, **_: object
) -> tuple[list[FeatureStore], dict[str, str]]:
    targets = [maker(device=device) for maker in makers]
    stores = {target: create_store(path, target.recipe) for target in targets}
    with Readers() as readers:
        outcomes = list(fill_stores(sources, stores, readers))
    return list(stores.values()), {one.id: one.reason for one in outcomes if one.status == "failed"}
