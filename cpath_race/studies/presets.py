"""The study files that ``init`` offers."""

from pathlib import Path

from cpath_race.errors import InputError, suggestion

PRESETS = ("skin-histology", "dermoscopy", "chest-xray", "photoacoustic", "fundus")

_PACKAGE = Path(__file__).parents[1]
_HOMES = (_PACKAGE / "configs", _PACKAGE.parent / "configs")  # in a wheel, and in a checkout


def presets() -> dict[str, Path]:
    return {
        name: file
        for name in PRESETS
        for home in reversed(_HOMES)
        if (file := home / f"{name}.yaml").is_file()
    }


def find_preset(name: str) -> Path:
    if name not in (found := presets()):
        raise InputError(f"There is no preset {name!r}. {suggestion(name, found)}")
    return found[name]
