"""A store is a folder with one set of features for each encoder. ``docs/store.md`` gives the format.

Parts are written aside and renamed, and a later part supersedes an earlier one. So a slide is either whole
or absent, and any number of runs can write at once without a lock.
"""

import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from cpath_race.artifacts import PARTIAL, StrPath, file_name, key, output_folder, write_file, written_aside
from cpath_race.errors import InputError, counted, listing, suggestion
from cpath_race.features.bag import Bag
from cpath_race.features.parts import Entry, Part, read_group, write_group, write_part
from cpath_race.features.recipe import Recipe
from cpath_race.progress import log

FORMAT, VERSION = "cpath-race store", 1


class FeatureStore(Mapping[str, Bag]):
    """One encoder's features, as a mapping from slide id to ``Bag``."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.path = folder.parent.parent
        self.recipe = Recipe(**read_group(folder)["recipe"])
        self.failed: dict[str, str] = {}
        """Why each slide failed, in the ``extract`` call that returned this store."""
        self._index: dict[str, tuple[Part, int]] = {}
        self._parts: dict[str, Part] = {}
        self._recent: tuple[Part, dict[str, np.ndarray]] | None = None
        self.refresh()

    def __getitem__(self, id: str) -> Bag:
        if id not in self:
            raise KeyError(id)
        part, position = self._index[id]
        if not (recent := self._recent) or recent[0] is not part:
            recent = part, {name: part.read(name) for name in part.arrays if name != "thumbnail"}
        rows = {name: values[part.span(position)] for name, values in recent[1].items()}
        if len(part.slides["id"]) > 1:  # packed: its neighbours are likely to be next
            self._recent, rows = recent, {name: values.copy() for name, values in rows.items()}
        return Bag(rows["features"], rows["boxes"], rows.get("sources"), id, self.recipe, part.backdrop())

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and id in self._index and self._fact(id, "rows") > 0

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(id for id in self._index if id in self))

    def __len__(self) -> int:
        return sum(id in self for id in self._index)

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.path)!r}: {counted(len(self), 'slide')}, {self.recipe})"

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return FeatureStore, (self._folder,)

    @property
    def empty(self) -> dict[str, str]:
        """Slides that were read and have no tissue, each with the reason."""
        return {id: self.facts(id).get("note") or "no tissue" for id in sorted(self._index) if id not in self}

    def facts(self, id: str) -> dict[str, Any]:
        """What was recorded when the slide was extracted."""
        part, position = self._index[id]
        return part.facts(position)

    def digest(self, id: str) -> str | None:
        """The digest of the file that the slide's features came from; None if it has none here."""
        return self._fact(id, "digest") if id in self._index else None

    def key(self, ids: Sequence[str]) -> str:
        """Changes whenever these slides' features may have."""
        return key(self.recipe.identity(), [(id, self.digest(id)) for id in ids])

    def lengths(self, ids: Sequence[str]) -> np.ndarray:
        return np.array([self._fact(id, "rows") for id in ids], np.int64)

    def reading_order(self, ids: Sequence[str]) -> np.ndarray:
        """Positions in ``ids``, with the slides of each part together."""
        return np.argsort([self._index[id][0].folder.name for id in ids], kind="stable")

    def stacked(self, ids: Sequence[str]) -> np.ndarray:
        """These slides' features end to end, reading each part once."""
        wanted = defaultdict(list)
        ends = np.cumsum(self.lengths(ids)).tolist()
        for id, end in zip(ids, ends, strict=True):
            part, position = self._index[id]
            wanted[part].append((part.span(position), end))
        stacked = np.empty((0, self.recipe.width), np.float16)
        for part, spans in wanted.items():
            features = part.read("features")
            if len(ids) == 1:
                return features[spans[0][0]]
            if not len(stacked):
                stacked = np.empty((ends[-1], self.recipe.width), features.dtype)
            for span, end in spans:
                stacked[end - (span.stop - span.start) : end] = features[span]
        return stacked

    def mask_path(self, id: str) -> Path:
        return self.path / "masks" / self._folder.name / f"{file_name(id)}.jpg"

    def add(self, entries: Sequence[Entry], mask: bytes | None = None) -> None:
        """Store the entries as one part, replacing any of the same id. ``mask`` pictures a lone slide."""
        if mask:
            write_file(self.mask_path(entries[0].bag.id), mask)
        replaced = {self._index[e.bag.id][0] for e in entries if e.bag.id in self._index}
        # Later than what it replaces, even where two machines' clocks disagree.
        stamp = max([time.time_ns(), *(int(part.folder.name[:20]) + 1 for part in replaced)])
        folder = self._folder / f"{stamp:020d}-{secrets.token_hex(4)}"
        write_part(folder, entries)
        self._register(Part(folder))
        for part in replaced:
            if all(self._index[id][0] is not part for id in part.slides["id"]):
                self._discard(part)

    def refresh(self) -> None:
        """See what other processes have written."""
        known, self._parts, self._index = self._parts, {}, {}
        for name in sorted(path.name for path in self._folder.iterdir() if path.name[:20].isdigit()):
            try:
                self._register(known.get(name) or Part(self._folder / name))
            except (OSError, ValueError, KeyError) as error:
                if (self._folder / name).exists():
                    log.warning(
                        "Skipping the damaged part %s (%s). Extract again.", self._folder / name, error
                    )

    def _fact(self, id: str, name: str) -> Any:
        part, position = self._index[id]
        return part.slides[name][position]

    def _register(self, part: Part) -> None:
        self._parts[part.folder.name] = part
        self._index.update((id, (part, position)) for position, id in enumerate(part.slides["id"]))

    def _discard(self, part: Part) -> None:
        del self._parts[part.folder.name]
        with suppress(FileNotFoundError):  # another run was first
            shutil.rmtree(part.folder.rename(part.folder.with_name(PARTIAL + part.folder.name)))


StoreLike: TypeAlias = FeatureStore | StrPath


def open_store(path: StoreLike, encoder: str | None = None) -> FeatureStore:
    """Open a feature store. Name the ``encoder`` where it holds several."""
    if isinstance(path, FeatureStore):
        if encoder in (None, path.recipe.encoder):
            return path
        path = path.path
    sets = _sets(Path(path))
    if not sets:
        raise InputError(f"The store {path} holds no features yet. Run `cpath-race extract` first.")
    if encoder is None and len(sets) > 1:
        raise InputError(f"The store {path} holds features of {listing(sets)}. Choose one with --encoder.")
    if encoder is not None and encoder not in sets:
        raise InputError(f"The store {path} has no features of {encoder!r}. {suggestion(encoder, sets)}")
    return FeatureStore(sets[encoder or next(iter(sets))])


def open_stores(path: StrPath) -> list[FeatureStore]:
    """Every encoder's features."""
    return [FeatureStore(folder) for folder in _sets(Path(path)).values()]


def create_store(path: StrPath, recipe: Recipe) -> FeatureStore:
    """Open the recipe's set for writing, making it if need be."""
    root = output_folder(path)
    occupied = any(not entry.name.startswith((".", "lost+found")) for entry in root.iterdir())
    if not (root / "zarr.json").exists():
        if occupied:
            raise InputError(f"{root} is not a feature store, and is not empty. Choose a new folder.")
        write_group(root, {"format": FORMAT, "version": VERSION})
    folder = root / "sets" / file_name(recipe.encoder)
    if recipe.encoder not in _sets(root):
        write_group(folder.parent, {})
        try:
            with written_aside(folder) as aside:
                write_group(aside, {"recipe": recipe.model_dump()})
        except OSError:
            if not folder.exists():  # otherwise another run was first
                raise
    store = FeatureStore(folder)
    if differences := store.recipe.differences(recipe):
        raise InputError(
            f"The store {root} holds {recipe.encoder} features made another way: its {differences}. "
            "Use the store's settings, or a new store."
        )
    return store


def _sets(root: Path) -> dict[str, Path]:
    try:
        attributes = read_group(root)
        if attributes["format"] != FORMAT:
            raise ValueError
    except (OSError, ValueError, KeyError):
        raise InputError(f"{root} is not a feature store. `cpath-race extract` makes one.") from None
    if attributes["version"] > VERSION:
        raise InputError(
            f"The store {root} has format {attributes['version']}. Upgrade cpath-race to read it."
        )
    sets = {}
    for folder in sorted(root.glob("sets/[!.]*/")):
        try:
            sets[read_group(folder)["recipe"]["encoder"]] = folder
        except (OSError, ValueError, KeyError):
            raise InputError(
                f"{folder} has lost its settings. Delete that folder and extract again."
            ) from None
    return sets
