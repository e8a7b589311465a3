"""Extraction by real worker processes."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import torch
from distributed import LocalCluster

import cpath_race as cr
from cpath_race.cluster import opening

pytestmark = pytest.mark.processes


@pytest.fixture
def scheduler(tmp_path):
    """A scheduler with two workers that are started as users start them, in another folder."""
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=logging.CRITICAL
    ) as cluster:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny", *private]
        workers = [subprocess.Popen([*command, "--nthreads", "1"], cwd=tmp_path) for _ in range(2)]
        try:
            yield cluster.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_killed_workers_slides_are_redone(batch, scheduler, monkeypatch):
    (address, workers), fuse, client = scheduler, batch.folder / "fuse", os.getpid()

    class Mortal(torch.nn.Module):
        def forward(self, pixels):
            if os.getpid() != client and pixels.any():
                try:
                    fuse.rename(fuse.with_name(f"{os.getpid()}.blown"))
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileNotFoundError:
                    pass
            return torch.nn.functional.adaptive_avg_pool2d(pixels, 2).flatten(1)

    monkeypatch.chdir(batch.folder)
    (batch.slides / "empty.svs").touch()
    alone = cr.extract("slides", "alone", Mortal())
    fuse.touch()
    spread = cr.extract("slides", "spread", Mortal(), scheduler=address)
    (killed,) = [worker for worker in workers if fuse.with_name(f"{worker.pid}.blown").exists()]
    assert killed.wait(60) == -signal.SIGKILL
    assert spread.failed == alone.failed != {}
    assert list(spread) == list(alone)
    assert (spread.stacked(list(alone)) == alone.stacked(list(alone))).all()


def test_several_gpus_get_a_worker_each_and_give_equal_features(batch, monkeypatch):
    """The workers find no GPU behind their numbers, and fall back to the CPU."""
    expected = batch.contents()
    shutil.rmtree(batch.store)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1,-1")
    monkeypatch.setattr("cpath_race.inference.extraction.fill_stores", None)
    assert batch.extract()[0] == 0
    assert batch.contents() == expected
    assert set(batch.table()["status"]) == {"extracted"}


def test_a_scheduler_that_does_not_answer_is_refused(batch, monkeypatch):
    monkeypatch.setattr(opening, "CONNECT_SECONDS", 1)
    shutil.rmtree(batch.store)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        status, printed = batch.extract("--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert status == 2
    assert "Cannot join the scheduler" in printed
