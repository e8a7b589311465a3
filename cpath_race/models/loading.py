"""From an encoder's name to a network with its weights."""

from pathlib import Path
from typing import TypeAlias

import torch
from torch import nn

from cpath_race.artifacts import StrPath
from cpath_race.errors import InputError, suggestion
from cpath_race.models.catalog import ENCODERS, Spec
from cpath_race.models.encoder import Encoder
from cpath_race.models.weights import download, load_weights

EncoderLike: TypeAlias = str | nn.Module

OWN_MODULE = "module:"
_ALIASES = {"gigapath": "prov-gigapath", "uni2": "uni2-h", "midnight": "midnight-12k"}


def load_encoder(encoder: EncoderLike, weights: StrPath | None = None) -> Encoder:
    """A built-in name, ``timm:NAME``, or a module that takes pixels in 0..1."""
    if isinstance(encoder, Encoder):
        return encoder
    if isinstance(encoder, nn.Module):
        unchanged = Spec("", input_size=None, norm=((0.0,) * 3, (1.0,) * 3))
        return Encoder(encoder_name(encoder), encoder, unchanged)
    name = encoder_name(encoder)
    spec = find_spec(name)
    file = Path(weights).resolve() if weights else None
    checkpoint = file or download(name, spec)
    with torch.random.fork_rng(devices=[]):
        network = build_network(spec)
    load_weights(network, checkpoint, spec, name)
    return Encoder(name, network, spec, file)


def encoder_name(encoder: EncoderLike) -> str:
    """The name under which an encoder's features are stored."""
    if isinstance(encoder, Encoder):
        return encoder.name
    if isinstance(encoder, nn.Module):
        return OWN_MODULE + type(encoder).__name__
    known = _ALIASES.get(encoder.lower(), encoder.lower())
    return known if known in ENCODERS else encoder


def find_spec(name: str) -> Spec:
    if name in ENCODERS:
        return ENCODERS[name]
    if name.startswith("timm:"):
        return _timm_spec(name.removeprefix("timm:"))
    if name.startswith(OWN_MODULE):
        raise InputError(f"The encoder {name} is your own torch module. Pass it again, as `encoder=`.")
    raise InputError(
        f"There is no encoder {name!r}. {suggestion(name, ENCODERS)} Any timm model is timm:NAME."
    )


def build_network(spec: Spec) -> nn.Module:
    """The architecture, with no head and random weights."""
    import timm
    from timm.layers import SwiGLUPacked

    arguments = dict(spec.arguments)
    if arguments.pop("swiglu", False):
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    return timm.create_model(spec.architecture, pretrained=False, num_classes=0, **arguments)


def _timm_spec(architecture: str) -> Spec:
    import timm

    if not timm.is_model(architecture):
        raise InputError(
            f"timm has no model {architecture!r}. {suggestion(architecture, timm.list_models())}"
        )
    try:
        config = timm.get_pretrained_cfg(architecture) or timm.models.PretrainedCfg()
    except RuntimeError:
        tagged = timm.list_pretrained(architecture.partition(".")[0] + ".*")
        raise InputError(
            f"timm has no weights {architecture!r}. {suggestion(architecture, tagged)}"
        ) from None
    side = config.input_size[-1]
    return Spec(
        architecture,
        config.hf_hub_id,
        file=config.hf_hub_filename or "model.safetensors",
        tile_size=side,
        input_size=side if config.fixed_input_size else None,
        norm=(config.mean, config.std),
    )
