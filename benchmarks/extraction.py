"""Whole jobs, from slide file to finished store, beside the usual loop, the encoder alone and LazySlide."""

import argparse
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import contenders
from benchmarks.full_slides import build_slides
from benchmarks.measuring import hardware, in_fresh_process, random_weights, show


def compare(
    slides: list[Path], encoder: str, precision: str | None, workers: int | None, folder: Path
) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        job = {"slides": slides, "encoder": encoder, "weights": random_weights(encoder, folder)}
        job |= {"store": Path(scratch, "store"), "precision": precision}
        runs = {"cpath-race": in_fresh_process(contenders.ours, **job)}
        usual = runs["usual loop"] = in_fresh_process(contenders.usual_loop, **job, workers=workers)
        runs["encoder alone"] = in_fresh_process(contenders.encoder_alone, **job)
        if find_spec("lazyslide"):
            runs["LazySlide"] = in_fresh_process(contenders.lazyslide, **job, workers=usual["workers"])
    return [
        {
            "": name + (f", {run['workers']} workers" if "workers" in run else ""),
            "tiles": f"{run['tiles']:,}",
            "tiles/s": f"{run['tiles'] / run['seconds']:,.0f}",
            "× usual": f"{run['tiles'] / run['seconds'] * usual['seconds'] / usual['tiles']:.2f}",
            "cold start, s": f"{run['started'] - run['launched']:.1f}",
            "RAM, GB": f"{run['peak_gb']:.2f}",
            "GPU, GB": f"{run['gpu_gb']:.1f}",
            "median cosine with ours": f"{run['cosine']:.4f}" if "cosine" in run else "",
        }
        for name, run in runs.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", nargs="+", default=["timm:mobilenetv3_small_050"])
    parser.add_argument("--source", type=Path, help="a slide to take tissue from; by default it is synthetic")
    parser.add_argument("--slides", type=int, default=2, help="on a GPU, use 20 or more")
    parser.add_argument("--tiles", type=int, default=10_000)
    parser.add_argument("--magnification", type=int, nargs="+", default=[40, 20])
    parser.add_argument("--precision")
    parser.add_argument("--workers", type=int, help="of the usual loop; by default the best of three counts")
    parser.add_argument("--folder", type=Path, help="keep the built slides here")
    given = parser.parse_args()

    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        for power in given.magnification:
            slides = build_slides(folder, given.slides, given.tiles, 10 / power, given.source)
            for encoder in given.encoder:
                print(f"{encoder}, {power}x", flush=True)
                show(compare(slides, encoder, given.precision, given.workers, folder))


if __name__ == "__main__":
    main()
