"""Time and peak memory with ten times the slides, and ten times the tiles a slide."""

import tempfile
import time
from pathlib import Path
from typing import Any

import cpath_race as cr
from benchmarks import contenders
from benchmarks.bags import our_loop, random_store
from benchmarks.full_slides import build_slides
from benchmarks.measuring import hardware, in_fresh_process, random_weights, show

ENCODER = "timm:mobilenetv3_small_050"


def training(store: str) -> dict[str, Any]:
    started = time.time()
    our_loop(cr.open_store(store), epochs=1)
    return {"seconds": time.time() - started}


def main() -> None:
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def extract(slides: int, tiles: int) -> dict[str, Any]:
            job = {"slides": build_slides(folder, slides, tiles, 0.5), "store": folder / f"{slides}-{tiles}"}
            return in_fresh_process(
                contenders.ours, **job, encoder=ENCODER, weights=random_weights(ENCODER, folder)
            )

        def train(slides: int, tiles: int) -> dict[str, Any]:
            store = random_store(folder / f"bags-{slides}-{tiles}", slides, tiles, 1024)
            return in_fresh_process(training, store=store.path)

        for work, slides, tiles in ((extract, 1, 1500), (train, 16, 1000)):
            runs = {
                size: work(*size) for size in ((slides, tiles), (10 * slides, tiles), (slides, 10 * tiles))
            }
            show(
                [
                    {
                        work.__name__: "{:,} × {:,} tiles".format(*size),
                        "seconds": f"{run['seconds']:.1f}",
                        "ratio": f"{run['seconds'] / runs[slides, tiles]['seconds']:.1f}",
                        "RAM, GB": f"{run['peak_gb']:.2f}",
                    }
                    for size, run in runs.items()
                ]
            )


if __name__ == "__main__":
    main()
