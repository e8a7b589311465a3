"""Whether the perturbation methods keep a model busy, and whether their memory grows with the number of masks.

Each method's images a second are set beside a bare loop over the same network, which takes turns with it. The loop
has a ready batch and, against extremal perturbation, also passes the gradient back to the pixels.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.measuring import hardware, in_fresh_process, random_weights, show
from cpath_race.explain.saliency import Options, PixelNetwork, saliency_maps
from cpath_race.explain.saliency.layers import stages
from cpath_race.features import Recipe
from cpath_race.models.abmil import ABMIL
from cpath_race.models.classifier import Card, Classifier
from cpath_race.models.devices import choose_device
from cpath_race.models.loading import load_encoder

SIDE = 224


def classifier(name: str) -> PixelNetwork:
    with tempfile.TemporaryDirectory() as folder:
        encoder = load_encoder(name, random_weights(name, Path(folder)))
    card = Card(
        label="group", classes=("A", "B"), recipe=Recipe(encoder=name, width=encoder.width), seeds=(0,)
    )
    return PixelNetwork.of([(encoder, Classifier(card, [ABMIL(encoder.width, 2)]))]).to(choose_device(None))


def bare_loop(network: PixelNetwork, batch: Tensor, images: int, backward: bool) -> None:
    for _ in range(-(-images // len(batch))):
        with torch.set_grad_enabled(backward):
            logits = network(batch)
            if backward:
                torch.autograd.grad(logits[:, 0].sum(), batch)
    logits.cpu()  # waits for a GPU


def rate(network: PixelNetwork, work: Callable[[], object]) -> float:
    """Images through the network, a second."""
    sizes: list[int] = []
    with network.parts[0].register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        started = time.perf_counter()
        work()
        return sum(sizes) / (time.perf_counter() - started)


def throughput(name: str, images: int, rounds: int) -> list[dict[str, Any]]:
    network, image, rows = classifier(name), torch.rand(1, 3, SIDE, SIDE), []
    batch = torch.rand(network.batch_size(image), 3, SIDE, SIDE, device=network.device, requires_grad=True)
    options = Options(masks=images, stride=round(SIDE / images**0.5), steps=max(images // 10, 1))
    for method in ("rise", "occlusion", "rankpix", "extremal"):
        passes = images // 2 if method == "extremal" else images
        plain = partial(bare_loop, network, batch, passes, method == "extremal")
        if method == "rankpix":  # its number of passes is set by the layer's grid
            (*_, (last,)) = stages(network, image)
            options = options.model_copy(update={"layer": last.name})
        ours = partial(saliency_maps, network, image, method, None, options)
        bare_loop(network, batch, 1, method == "extremal")
        pairs = [(rate(network, ours), rate(network, plain)) for _ in range(rounds)]
        rows.append(
            {
                "encoder": name,
                "method": method,
                "images/s": round(median(one for one, _ in pairs), 1),
                "bare loop": round(median(other for _, other in pairs), 1),
                "share": f"{median(one / other for one, other in pairs):.0%}",
            }
        )
    return rows


def peaks(method: str) -> dict[str, Any]:
    """The process's peak after ever more masks. The model is nearly nothing, so that it hides nothing."""
    model = nn.Sequential(nn.Conv2d(1, 2, 1, stride=32), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network, image, row = PixelNetwork([model]), torch.rand(1, 1, SIDE, SIDE), {}
    for stride in (16, 4, 2):
        masks = (SIDE // stride) ** 2
        saliency_maps(network, image, method, 0, Options(masks=masks, stride=stride))
        status = Path("/proc/self/status").read_text()  # getrusage would give the parent's peak
        row[f"MB at {masks:,} masks"] = round(int(status.split("VmHWM:")[1].split()[0]) / 1024)
    return {"row": {"method": method} | row}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoders", nargs="*", default=["resnet18"])
    parser.add_argument("--images", type=int, default=48, help="passes in each timing; on a GPU use 4096")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(hardware())
    for name in given.encoders:
        show(throughput(name, given.images, given.rounds))
    show([in_fresh_process(peaks, method=method)["row"] for method in ("rise", "occlusion")])


if __name__ == "__main__":
    main()
