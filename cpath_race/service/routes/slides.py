"""The API's models, slides, predictions and attention."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from cpath_race.errors import InputError
from cpath_race.service import schemas
from cpath_race.service.catalogue import Listed
from cpath_race.service.listing import chosen
from cpath_race.service.models import Served
from cpath_race.service.site import Here

router = APIRouter(prefix="/api")

Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]
ModelName = Annotated[str | None, Query(description="One of /api/models. By default the first.")]


@router.get("/models")
def models(site: Here) -> list[schemas.Model]:
    """A saved model, or each that the study trained."""
    return [
        schemas.Model(
            model=name,
            label=model.label,
            classes=model.classes,
            encoder=model.recipe.encoder,
            modality=model.recipe.modality,
        )
        for name, model in site.models.items()
    ]


@router.get("/slides")
def slides(
    site: Here,
    model: ModelName = None,
    search: Annotated[str, Query(max_length=200, description="Words, or column=value.")] = "",
    sort: Annotated[
        str, Query(description="A column, `predicted` or `p_<class>`; with `-`, downwards.")
    ] = "",
    offset: Offset = 0,
    limit: Limit = 100,
) -> schemas.Slides:
    """The listed slides, those with a held-out prediction first."""
    served = site.model(model) if model or site.models else None
    keys = chosen(site.table(served), search, sort)
    shown = [described(site.slides[key], served) for key in keys[offset : offset + limit]]
    return schemas.Slides(total=len(keys), slides=shown)


@router.get("/slides/{key}/prediction")
def prediction(site: Here, key: str, model: ModelName = None) -> schemas.Prediction:
    """A whole slide whose features no store has gets 409: queue a job for it first."""
    return schemas.Prediction.of(site.judge.probabilities(site.model(model, key), site.slide(key)))


@router.get("/slides/{key}/attention", response_model=schemas.Attention)
def attention(site: Here, key: str, model: ModelName = None) -> JSONResponse:
    """A whole slide whose features no store has gets 409: queue a job for it first."""
    if (slide := site.slide(key)).modality != "slide":
        raise InputError(
            f"A {slide.modality} is one tile, whose attention is always 1. The viewer shows its saliency."
        )
    seen = site.judge.attention(site.model(model, key), slide)
    arrays = {
        name: getattr(seen, name).tolist() for name in ("probabilities", "boxes", "scores", "contributions")
    }
    return JSONResponse({"classes": seen.classes} | arrays)


def described(slide: Listed, model: Served | None) -> schemas.Slide:
    prediction = None
    if model and (saved := model.saved(slide)) is not None:
        prediction = schemas.Prediction.of(dict(zip(model.classes, saved.tolist(), strict=True)))
    columns = {name: value for name, value in slide.columns.items() if name != "split"}
    split = model.split(slide) if model else None
    return schemas.Slide(key=slide.key, slide=slide.id, split=split, columns=columns, prediction=prediction)
