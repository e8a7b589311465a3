"""A user's own generator, as ``torch.export`` saved it."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from cpath_race.errors import InputError

_CONTRACT = "Export a module that maps float32 latents [batch, length] to pixels [batch, channels, side, side] in 0..1."
_SLACK = 0.25  # a generator overshoots a little; one that works in -1..1 or 0..255 is far outside


class ExportedGenerator(nn.Module):
    """Latents [B, latent] to pixels in 0..1, for any B, whatever batch it was exported with."""

    @torch.enable_grad()
    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__()
        try:
            program = move_to_device_pass(torch.export.load(path), device)
            (example,), _ = program.example_inputs
            self.batch, self.latent = example.shape
            self.network = program.module().requires_grad_(False)
            latents = torch.randn(example.shape, generator=torch.Generator().manual_seed(0)).to(device)
            pixels = self.network(latents.requires_grad_())
            _, self.channels, self.size, width = pixels.shape
        except Exception as error:  # whatever a foreign program raises
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"The generator {path} cannot be run ({cause}). {_CONTRACT}") from None
        if len(pixels) != self.batch or self.size != width:
            raise InputError(f"The generator {path} gives the shape {list(pixels.shape)}. {_CONTRACT}")
        if not pixels.requires_grad:
            raise InputError(
                f"The generator {path} is not differentiable. Remove any no_grad, detach or cast."
            )
        if not ((pixels - 0.5).abs() <= 0.5 + _SLACK).float().mean() > 0.99:
            low, high = pixels.detach().aminmax()
            raise InputError(f"The generator {path} gives values from {low:.3g} to {high:.3g}. {_CONTRACT}")
        if not torch.allclose(pixels, self.network(latents), atol=0.01):
            raise InputError(
                f"The generator {path} draws different images from one latent. Fix its noise, and call eval()."
            )

    def forward(self, latents: Tensor) -> Tensor:
        filled = torch.cat([latents, latents[:1].expand(-len(latents) % self.batch, -1)])
        pixels = torch.cat([self.network(part) for part in filled.split(self.batch)])
        return pixels[: len(latents)].clamp(0, 1)
