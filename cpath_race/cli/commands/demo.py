from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cpath_race.cli import options
from cpath_race.cli.commands.run import run
from cpath_race.studies.demos import DEMOS, write_demo

_DEFAULT = next(iter(DEMOS))


def demo(
    preset: Annotated[str, Argument(metavar="[PRESET]", help=f"One of: {', '.join(DEMOS)}.")] = _DEFAULT,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="For the cohort and results. By default demo, or demo-PRESET."),
    ] = None,
    device: options.Device = None,
) -> None:
    """Run a study on a small synthetic cohort with a known answer."""
    folder = out or Path("demo" if preset == _DEFAULT else f"demo-{preset}")
    run(write_demo(preset, folder), folder, device=device)
