"""Fill a folder with weights, as plain files that survive any copy, for a machine with no internet."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from cpath_race.artifacts import file_name, output_folder, write_file, written_aside
from cpath_race.models.loading import build_network, encoder_name, find_spec
from cpath_race.models.weights import from_hub, load_weights
from cpath_race.progress import log

SUMS = "SHA256SUMS"


def fetch_weights(encoders: Sequence[str], folder: Path) -> None:
    """Each is loaded once here, where a bad download can still be repeated."""
    specs = {name: find_spec(name) for name in map(encoder_name, encoders)}
    output_folder(folder)
    for name, spec in specs.items():
        with written_aside(folder / file_name(name) / spec.file) as aside:
            shutil.copyfile(from_hub(name, spec), aside)
            load_weights(build_network(spec), aside, spec, name)
        _write_sums(folder)
        log.info(
            "%s is fetched. Its licence: %s.", name, spec.licence or f"see {spec.hub_id} on Hugging Face"
        )


def _write_sums(folder: Path) -> None:
    lines = []
    for path in sorted(filter(Path.is_file, folder.glob("[!.]*/[!.]*"))):
        with path.open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.relative_to(folder)}\n")
    write_file(folder / SUMS, "".join(lines))
