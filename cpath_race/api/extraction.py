"""``cpath_race.extract``."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from cpath_race.api.arguments import several, with_scale
from cpath_race.artifacts import StrPath
from cpath_race.cohorts import Columns, Inputs, Source, gather
from cpath_race.errors import InputError, counted, listing
from cpath_race.features import FeatureStore, create_store
from cpath_race.inference.extraction import fill_stores
from cpath_race.inference.targets import endings_for, make_target
from cpath_race.models.loading import EncoderLike, encoder_name
from cpath_race.progress import log, progress
from cpath_race.slides.readers import Readers


def extract(
    inputs: Inputs,
    store: StrPath,
    encoder: EncoderLike | Sequence[EncoderLike],
    *,
    modality: str = "slide",
    mpp: float | None = None,
    tile_size: int | None = None,
    slide_mpp: float | None = None,
    outlines: StrPath | None = None,
    graham: bool = False,
    dataset: str | None = None,
    weights: StrPath | Mapping[str, StrPath] | None = None,
    device: str | None = None,
    precision: str | None = None,
    slide_column: str | None = None,
    id_column: str | None = None,
    patient_column: str | None = None,
    slide_root: StrPath | None = None,
) -> FeatureStore:
    """Tile slides and store their features. Running again does only what is missing or changed.

    A slide that cannot be read fails alone: the returned store's ``failed`` says why. With several
    encoders the first one's features are returned, and ``open_store`` opens the others'.
    """
    started = time.monotonic()
    _, sources = gather(
        inputs, Columns(slide_column, id_column, patient_column, slide_root), endings_for(modality)
    )
    sources = _with_outlines(with_scale(sources, slide_mpp), outlines)
    options = {name: value for name, value in {"graham": graham, "dataset": dataset}.items() if value}
    encoders = {encoder_name(one): one for one in several(encoder)}
    files = _weights_by_encoder(weights, list(encoders))
    targets = [
        make_target(one, files.get(name), mpp, tile_size, device, precision, modality, options)
        for name, one in encoders.items()
    ]
    stores = {target: create_store(store, target.recipe) for target in targets}

    first, tally = stores[targets[0]], Counter[str]()
    with Readers() as readers, progress("Extracting", len(sources)) as advance:
        for outcome in fill_stores(sources, stores, readers):
            tally[outcome.status] += 1
            if outcome.reason:
                log.warning("%s: %s", outcome.id, outcome.reason)
            if outcome.status == "failed":
                first.failed[outcome.id] = outcome.reason
            advance(1)
    tiles = first.lengths([source.id for source in sources if source.id in first]).sum()
    summary = ", ".join(f"{count:,} {status}" for status, count in sorted(tally.items()))
    seconds = time.monotonic() - started
    log.info(
        "%s in %.0f s: %s; %s.", counted(len(sources), "slide"), seconds, summary, counted(tiles, "tile")
    )
    return first


def _with_outlines(sources: list[Source], folder: StrPath | None) -> list[Source]:
    """Slides that have an ``<id>.geojson`` in the folder use it in place of the tissue mask."""
    if folder is None:
        return sources
    files = {path.stem: path for path in Path(folder).glob("*.geojson")}
    if not any(source.id in files for source in sources):
        raise InputError(
            f"{folder} has no outlines for these slides. Name each like {sources[0].id}.geojson."
        )
    return [source._replace(outlines=files.get(source.id)) for source in sources]


def _weights_by_encoder(
    weights: StrPath | Mapping[str, StrPath] | None, names: list[str]
) -> dict[str, StrPath]:
    if not names:
        raise InputError("Name an encoder; `cpath-race encoders list` shows them.")
    if weights is None:
        return {}
    if not isinstance(weights, Mapping):
        if len(names) > 1:
            raise InputError("With several encoders, say whose the weights are: --weights NAME=PATH.")
        return {names[0]: weights}
    files = {encoder_name(name): file for name, file in weights.items()}
    if unknown := files.keys() - set(names):
        raise InputError(f"Weights were given for {listing(unknown)}, but the encoders are {listing(names)}.")
    return files
