"""Checks that the public functions share."""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cpath_race.cohorts import Source
from cpath_race.errors import InputError, suggestion

M = TypeVar("M", bound=BaseModel)


def several(value: Any) -> list[Any]:
    """One value or a list of them, as a list."""
    return list(value) if isinstance(value, list | tuple | range) else [value]


def validated(model: type[M], **values: Any) -> M:
    """Settings from keywords, where None means the default."""
    try:
        return model(**{name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise InputError(f"{problem['msg'].removeprefix('Value error, ')}.") from None
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise InputError(
                f"There is no setting {name!r}. {suggestion(name, model.model_fields)}"
            ) from None
        raise InputError(f"{name} is {problem['input']!r}. {problem['msg']}.") from None


def with_scale(sources: Sequence[Source], slide_mpp: float | None) -> list[Source]:
    """``slide_mpp`` corrects every slide that its table does not."""
    from cpath_race.inference.targets import check_range
    from cpath_race.slides.slide import PLAUSIBLE_MPP

    check_range("--slide-mpp", slide_mpp, PLAUSIBLE_MPP)
    scale = None if slide_mpp is None else float(slide_mpp)
    return [source._replace(mpp=scale) if source.mpp is None else source for source in sources]
