"""How a set of features was made. Features of different recipes are never mixed."""

from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue

from cpath_race.artifacts import key


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: str
    width: int
    weights: str | None = None
    """SHA-256 of the encoder's tensors. Imported features have none."""
    weights_file: str | None = None
    """Where a local checkpoint was found: a hint, and no part of the identity."""
    modality: str = "slide"
    mpp: float | None = None
    tile_size: int | None = None
    resampling: str | None = None
    fp8: bool = False
    options: dict[str, JsonValue] = {}
    """The modality's own choices."""
    imported_from: str | None = None

    def identity(self) -> dict[str, Any]:
        return self.model_dump(exclude={"weights_file"})

    def checksum(self) -> str:
        """Stored with every part. Defaults are left out, so that a new setting keeps old stores valid."""
        return key(self.model_dump(exclude={"weights_file"}, exclude_defaults=True))

    def differences(self, other: "Recipe") -> str:
        """``mpp is 0.5, not 1.0``, for each setting in which ``other`` differs."""

        def show(name: str, value: object) -> str:
            return f"{str(value)[:12]}…" if name == "weights" and value else str(value)

        theirs = other.identity()
        return "; ".join(
            f"{name.replace('_', ' ')} is {show(name, value)}, not {show(name, theirs[name])}"
            for name, value in self.identity().items()
            if value != theirs[name]
        )

    @property
    def origin(self) -> str:
        if self.imported_from:
            return f"imported from {self.imported_from}"
        if self.mpp is None:
            return f"{self.modality} images at {self.tile_size} px" if self.tile_size else "unknown"
        return f"{self.tile_size} px tiles at {self.mpp:g} µm/px"

    def __str__(self) -> str:
        if self.imported_from:
            return f"{self.encoder}, {self.origin}"
        return f"{self.encoder} on {self.origin}" if self.tile_size else self.encoder
