"""Make an encoder ready to run, from a user's settings or from a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cpath_race.artifacts import StrPath
from cpath_race.cohorts.files import IMAGES, SLIDES
from cpath_race.errors import InputError
from cpath_race.features import Recipe
from cpath_race.inference.encoding import RESAMPLING, Target
from cpath_race.inference.runner import Runner
from cpath_race.models.devices import choose_device, choose_precision
from cpath_race.models.loading import EncoderLike, load_encoder
from cpath_race.slides.slide import PLAUSIBLE_MPP

TILE_SIZES = (16, 4096)


def make_target(
    encoder: EncoderLike,
    weights: StrPath | None = None,
    mpp: float | None = None,
    tile_size: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    modality: str = "slide",
    options: Mapping[str, Any] | None = None,
) -> Target:
    check_range("--mpp", mpp, PLAUSIBLE_MPP)
    check_range("--tile-size", tile_size, TILE_SIZES)
    place = choose_device(device)
    precision = choose_precision(precision, place)
    loaded = load_encoder(encoder, weights)
    tile_size = tile_size or loaded.spec.tile_size
    recipe = Recipe(
        encoder=loaded.name,
        width=loaded.width,
        weights=loaded.weights_hash(),
        weights_file=str(loaded.weights_file) if loaded.weights_file else None,
        mpp=mpp or loaded.spec.mpp,
        tile_size=tile_size,
        resampling=RESAMPLING,
        modality=modality,
        options=dict(options or {}),
    )
    return Target(recipe, Runner(loaded, tile_size, place, precision))


def target_for(
    recipe: Recipe,
    encoder: EncoderLike | None = None,
    weights: StrPath | None = None,
    device: str | None = None,
) -> Target:
    """The encoder that made a model's training features; refused if its weights differ."""
    if recipe.weights is None:
        raise InputError(
            "This model was trained on imported features, so it cannot read pixels. Give --store."
        )
    if weights is None and recipe.weights_file and Path(recipe.weights_file).exists():
        weights = recipe.weights_file
    target = make_target(
        recipe.encoder if encoder is None else encoder, weights, recipe.mpp, recipe.tile_size, device
    )
    if differences := recipe.differences(target.recipe):
        raise InputError(
            f"The model needs the encoder it was trained on: its {differences}. Give it with --weights."
        )
    return target


def endings_for(modality: str) -> tuple[str, ...]:
    """The file names that a folder is searched for."""
    return SLIDES if modality == "slide" else IMAGES


def check_range(flag: str, value: float | None, limits: tuple[float, float]) -> None:
    if value is not None and not limits[0] <= value <= limits[1]:
        raise InputError(f"{flag} is {value:g}. Give a value from {limits[0]:g} to {limits[1]:g}.")
