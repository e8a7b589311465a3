"""What a user may choose about training."""

from math import ceil, cos, pi
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_FINAL_RATE = 1e-6


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field((0, 42, 2025), min_length=1)
    epochs: int | None = Field(None, ge=1)
    """By default 40, or fewer for a cohort so large that 40 would be over 8,000 steps."""
    batch_size: int | None = Field(None, ge=1)
    """Slides a step. By default it grows with the cohort."""
    learning_rate: float = Field(5e-4, gt=0)
    weight_decay: float = Field(0.04, ge=0)
    warmup: float = Field(0.125, ge=0, lt=1)
    """The share of the steps over which the rate rises."""
    dropout: float = Field(0.25, ge=0, lt=1)
    tile_share: float = Field(0.5, gt=0, le=1)
    """The share of a bag's tiles that a step sees, drawn afresh. It keeps a model from memorising slides."""
    standardise: bool = True
    """Centre and scale each feature by its values in the training slides."""

    def for_cohort(self, slides: int) -> "Settings":
        """With the defaults that depend on the number of training slides filled in."""
        batch_size = min(self.batch_size or min(max(slides // 16, 1), ceil(slides**0.5 / 2)), slides)
        epochs = self.epochs or min(max(8000 // ceil(slides / batch_size), 5), 40)
        return self.model_copy(update={"batch_size": batch_size, "epochs": epochs})

    def rate(self, step: int, steps: int) -> float:
        """Linear warm-up, then cosine decay."""
        rising = round(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        final = min(_FINAL_RATE, self.learning_rate)
        return final + (self.learning_rate - final) * (1 + cos(pi * (step - rising) / (steps - rising))) / 2
