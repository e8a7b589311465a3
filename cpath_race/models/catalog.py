"""The built-in encoders. Adding one is adding a row."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

Channels: TypeAlias = tuple[float, ...]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
_LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)


@dataclass(frozen=True)
class Spec:
    """An encoder as data."""

    architecture: str
    """A timm model name."""
    hub_id: str | None = None
    licence: str = ""
    millions: float = 0.0
    """Parameters."""
    width: int = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    """For timm. ``swiglu=True`` stands for its packed SwiGLU layer with SiLU."""
    file: str = "model.safetensors"
    gated: bool = False
    layout: Literal["timm", "transformers"] = "timm"
    """How the checkpoint names its tensors."""
    mpp: float = 0.5
    tile_size: int = 224
    input_size: int | None = 224
    """None for a network that takes tiles of any size."""
    resize: tuple[int, str] | None = None
    """The maker's side and filter before a centre crop, for tiles that are not of the input size."""
    norm: tuple[Channels, Channels] = IMAGENET
    output: Literal["pooled", "class+mean", "stage"] = "pooled"
    verified: bool = False
    """Whether we have run its real weights."""


_NC_ND, _NC_SA, _APACHE = "CC BY-NC-ND 4.0", "CC BY-NC-SA 4.0", "Apache-2.0"
_BIN = "pytorch_model.bin"
_FROM_256: dict[str, Any] = {"tile_size": 256, "resize": (224, "bilinear")}
_DINO: dict[str, Any] = {"img_size": 224, "init_values": 1e-5}

_VIRCHOW = Spec(
    *("vit_huge_patch14_224", "paige-ai/Virchow", _APACHE, 631.2, 2560),
    arguments=_DINO | {"mlp_ratio": 5.3375, "swiglu": True},
    gated=True,
    output="class+mean",
)
_OPTIMUS_0 = Spec(
    *("vit_giant_patch14_reg4_dinov2", "bioptimus/H-optimus-0", _APACHE, 1134.8, 1536),
    arguments=_DINO,
    file=_BIN,
    gated=True,
    norm=_OPTIMUS,
)


def _kaiko(architecture: str, millions: float, width: int, **arguments: Any) -> Spec:
    mirror = f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms"
    return Spec(
        architecture, mirror, "Kaiko non-commercial", millions, width, arguments, norm=_HALF, **_FROM_256
    )


def _lunit(architecture: str) -> Spec:
    return Spec(
        architecture, f"1aurent/{architecture}.lunit_dino", "Lunit non-commercial", 21.7, 384, norm=_LUNIT
    )


ENCODERS: dict[str, Spec] = {
    "sp22m": Spec("vit_small_patch16_224", "MountSinaiCompPath/SP22M", _NC_SA, 21.7, 384, file=_BIN),
    "sp85m": Spec(
        "vit_base_patch16_224", "MountSinaiCompPath/SP85M", "see its model card", 85.8, 768, file=_BIN
    ),
    "uni": Spec(
        *("vit_large_patch16_224", "MahmoodLab/UNI", _NC_ND, 303.4, 1024),
        arguments=_DINO,
        file=_BIN,
        gated=True,
        **_FROM_256,
    ),
    "uni2-h": Spec(
        *("vit_giant_patch14_224", "MahmoodLab/UNI2-h", _NC_ND, 681.4, 1536),
        arguments=_DINO
        | {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2, "swiglu": True}
        | {"no_embed_class": True, "reg_tokens": 8},
        file=_BIN,
        gated=True,
        **_FROM_256,
    ),
    "prov-gigapath": Spec(
        *(
            "vit_giant_patch14_dinov2",
            "prov-gigapath/prov-gigapath",
            f"{_APACHE}, research only",
            1135.0,
            1536,
        ),
        arguments=_DINO | {"patch_size": 16, "mlp_ratio": 5.33334},
        file=_BIN,
        gated=True,
        tile_size=256,
        resize=(256, "bicubic"),
    ),
    "virchow": _VIRCHOW,
    "virchow2": replace(
        _VIRCHOW, hub_id="paige-ai/Virchow2", licence=_NC_ND, arguments=_VIRCHOW.arguments | {"reg_tokens": 4}
    ),
    "h-optimus-0": _OPTIMUS_0,
    "h-optimus-1": replace(
        _OPTIMUS_0, hub_id="bioptimus/H-optimus-1", licence=_NC_ND, file="model.safetensors"
    ),
    "h0-mini": Spec(
        *("vit_base_patch14_reg4_dinov2", "bioptimus/H0-mini", _NC_ND, 85.7, 768),
        arguments=_DINO | {"mlp_ratio": 5.33334, "swiglu": True},
        gated=True,
        norm=_OPTIMUS,
    ),
    "phikon-v2": Spec(
        *("vit_large_patch14_dinov2", "owkin/phikon-v2", "Owkin non-commercial", 303.4, 1024),
        arguments=_DINO | {"patch_size": 16},
        layout="transformers",
    ),
    "midnight-12k": Spec(
        *("vit_giant_patch14_dinov2", "kaiko-ai/midnight", "MIT", 1134.8, 3072),
        arguments=_DINO,
        layout="transformers",
        norm=_HALF,
        output="class+mean",
    ),
    "gpfm": Spec(
        "vit_large_patch14_dinov2", "majiabo/GPFM", "see its model card", 303.2, 1024, _DINO, "GPFM.pth"
    ),
    "kaiko-s16": _kaiko("vit_small_patch16_224", 21.7, 384),
    "kaiko-s8": _kaiko("vit_small_patch8_224", 21.7, 384),
    "kaiko-b16": _kaiko("vit_base_patch16_224", 85.8, 768),
    "kaiko-b8": _kaiko("vit_base_patch8_224", 85.8, 768),
    "kaiko-l14": _kaiko("vit_large_patch14_reg4_dinov2", 304.4, 1024, img_size=518, dynamic_img_size=True),
    "lunit-s16": _lunit("vit_small_patch16_224"),
    "lunit-s8": _lunit("vit_small_patch8_224"),
    "resnet50-truncated": Spec(
        *("resnet50", "timm/resnet50.tv_in1k", "BSD-3-Clause", 8.5, 1024),
        arguments={"features_only": True, "out_indices": [3]},
        output="stage",
        **_FROM_256,
    ),
    "dinov2-small": Spec(
        *("vit_small_patch14_dinov2", "facebook/dinov2-small", _APACHE, 21.6, 384),
        arguments=_DINO,
        layout="transformers",
        verified=True,
    ),
    "resnet18": Spec("resnet18", "timm/resnet18.a1_in1k", _APACHE, 11.2, 512, input_size=None, verified=True),
    "resnet50": Spec(
        "resnet50", "timm/resnet50.a1_in1k", _APACHE, 23.5, 2048, input_size=None, verified=True
    ),
    "vit-b16": Spec(
        *("vit_base_patch16_224", "google/vit-base-patch16-224", _APACHE, 85.8, 768),
        layout="transformers",
        norm=_HALF,
        verified=True,
    ),
}
