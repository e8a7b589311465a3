"""Extraction that is interrupted, repeated, split up, or run where little is allowed."""

import errno
import fcntl
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file
from torch import nn

import cpath_race as cr
from cpath_race.inference import extraction, filling
from cpath_race.slides import stream
from tests.batches import IDS
from tests.inference.faults import survey_badly


@pytest.fixture
def expected(batch):
    """The features of an undisturbed run. The store is then deleted."""
    contents = batch.contents()
    shutil.rmtree(batch.store)
    return contents


def test_shards_are_disjoint_and_together_give_equal_features(batch, expected):
    done = []
    for shard in range(5):  # one at least is empty
        before = set(batch.store.glob("runs/*"))
        assert batch.extract("--shard", f"{shard}/5")[0] == 0
        if set(batch.store.glob("runs/*")) - before:
            assert set(batch.table()["status"]) == {"extracted"}
            done.append(batch.table().index.tolist())
    assert len(done) > 1
    assert sorted(id for shard in done for id in shard) == IDS
    assert batch.contents() == expected


@pytest.mark.parametrize("shard", ["4/4", "-1/4", "0/0", "1", "a/b"])
def test_a_bad_shard_is_refused(batch, shard):
    status, printed = batch.extract(f"--shard={shard}")
    assert status == 2
    assert "0/4 to 3/4" in printed


def test_other_weights_or_tiles_are_refused_by_name(batch, tiny):
    tensors = load_file(tiny["weights"])
    tensors["conv1.0.weight"] += 1
    save_file(tensors, other := batch.folder / "other.safetensors")
    before = batch.contents()
    with pytest.raises(cr.CpathRaceError, match="its weights is"):
        cr.extract(batch.slides, batch.store, tiny["encoder"], weights=other)
    with pytest.raises(cr.CpathRaceError, match=r"tile size is \d+, not 128"):
        cr.extract(batch.slides, batch.store, **tiny, tile_size=128)
    assert batch.contents() == before


def test_only_a_changed_slide_is_redone(batch):
    before = batch.contents()
    shutil.copy(batch.slides / "alpha.svs", batch.slides / "bravo.svs")
    assert "3 already stored, 1 extracted" in batch.extract()[1]
    assert batch.contents() == before | {"bravo": before["alpha"]}
    assert len(list(batch.store.glob("sets/*/[0-9]*"))) == 4


def test_a_changed_slide_that_fails_is_not_served_until_its_file_comes_back(batch):
    before, file = batch.contents(), batch.slides / "bravo.svs"
    whole = file.read_bytes()
    file.write_bytes(whole[:20_000])
    status, printed = batch.extract()
    assert status == 1
    assert "old features are held back" in printed
    store = cr.open_store(batch.store)
    assert "bravo" not in store
    assert "has changed" in store.empty["bravo"]
    file.write_bytes(whole)
    assert "4 already stored" in batch.extract()[1]
    assert batch.contents() == before


def test_a_mistaken_scale_or_a_missing_file_loses_nothing(batch):
    before = batch.contents()
    assert batch.extract("--slide-mpp", 5)[0] == 1
    (batch.folder / "cohort.csv").write_text("slide\nalpha\nbravo\n")
    (batch.slides / "bravo.svs").unlink()
    assert batch.extract(inputs=batch.folder / "cohort.csv")[0] == 1
    assert batch.contents() == before


@pytest.mark.processes
def test_a_slide_that_crashes_or_hangs_the_reader_fails_alone(batch, expected, monkeypatch):
    monkeypatch.setattr(stream, "survey_slide", survey_badly)
    monkeypatch.setattr(extraction, "Readers", partial(extraction.Readers, patience=8))
    assert batch.extract()[0] == 1
    assert "crashed" in batch.table().at["alpha", "reason"]
    assert "hung" in batch.table().at["charlie", "reason"]
    assert batch.contents() == {id: expected[id] for id in ("bravo", "delta")}


@pytest.mark.parametrize("room", [0, 4, 12, 30])
def test_a_full_disk_stops_the_run_and_a_rerun_finishes(batch, expected, monkeypatch, room):
    written = count()

    def fsync(_):
        if next(written) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        status, printed = batch.extract()
    assert status == 4
    assert "No space left" in printed
    assert not list(batch.store.rglob(".partial-*"))
    assert batch.extract()[0] == 0
    assert batch.contents() == expected


def test_an_interrupted_run_says_how_far_it_came(batch, expected, monkeypatch):
    writing = filling._write

    def interrupted(pack, *arguments):
        if pack and pack[0].id == "charlie":
            raise KeyboardInterrupt
        return writing(pack, *arguments)

    monkeypatch.setattr(filling, "_write", interrupted)
    assert batch.extract()[0] == 4
    assert batch.table()["status"].tolist()[:3] == ["extracted", "extracted", "not reached"]


def test_it_needs_no_locks_links_shared_memory_home_or_network(batch, expected, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "not on this machine")

    for module, names in {os: "link symlink", fcntl: "flock lockf", socket.socket: "connect bind"}.items():
        for name in names.split():
            monkeypatch.setattr(module, name, refuse)
    monkeypatch.setattr("_posixshmem.shm_open", refuse)
    monkeypatch.setenv("HOME", str(batch.slides / "alpha.svs"))  # not even root can write below a file
    assert batch.extract()[0] == 0
    assert batch.contents() == expected
    assert sorted(path.stem for path in batch.slides.iterdir()) == IDS


@pytest.mark.processes
def test_killed_runs_and_two_at_once_end_with_equal_features():
    command = [sys.executable, "-m", "benchmarks.survival", "--kills", "4", "--pairs", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert "All 5 rounds ended" in done.stdout, done.stderr


def test_a_returned_store_takes_more_slides(batch, tiny):
    shutil.copy(batch.slides / "alpha.svs", new := batch.folder / "echo.svs")
    assert list(cr.extract(new, cr.open_store(batch.store), **tiny)) == [*IDS, "echo"]


def test_two_modules_of_one_name_are_refused(batch):
    with pytest.raises(cr.CpathRaceError, match="Two encoders"):
        cr.extract(batch.slides, batch.store, [nn.Flatten(), nn.Flatten()])
