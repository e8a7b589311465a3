import os
import platform
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import dask
import psutil
import pytest

from cpath_race.cluster import WorkerLostError, open_cluster, open_workers, resident, spread
from cpath_race.cluster.local import visible_gpus
from cpath_race.errors import InputError, StoppedError

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def cluster():
    with open_cluster(None, gpus=2) as workers:
        while workers.count < 2:
            workers.step()
        yield workers


@pytest.fixture(params=["this process", "cluster"])
def workers(request):
    if request.param == "cluster":
        yield request.getfixturevalue("cluster")
    else:
        with open_workers() as workers:
            yield workers


def test_results_and_errors_arrive_and_more_can_follow(workers):
    def refuse():
        raise InputError("no such thing")

    workers.submit("first", partial(pow, 2, 3))
    workers.submit("bad", refuse)
    seen = {}
    for done in workers.finished():
        seen[done.key] = done
        if done.key == "first":
            workers.submit("second", partial(pow, done.result, 2))
    assert seen["second"].result == 64
    assert isinstance(seen["bad"].error, InputError)


def test_one_device_works_in_the_calling_process():
    with open_workers(gpus=1) as workers:
        workers.submit("pid", os.getpid)
        assert next(workers.finished()).result == os.getpid()


def test_each_worker_sees_one_gpu(cluster):
    for key in "ab":
        cluster.submit(key, lambda: os.environ["CUDA_VISIBLE_DEVICES"])
    assert {done.result for done in cluster.finished()} == set(visible_gpus(2))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator is not glibc's")
def test_a_worker_reuses_the_memory_of_large_temporaries(cluster):
    size = 1 << 20

    def page_faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(100):
            assert b"x" * size
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    cluster.submit("faults", page_faults)
    assert next(cluster.finished()).result < 10 * size / resource.getpagesize()


def test_gpus_come_from_the_inherited_list(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,GPU-5a")
    assert visible_gpus(2) == ["3", "GPU-5a"]


def test_nothing_listens_beyond_loopback(cluster):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [
        c.laddr.ip for one in family for c in one.net_connections() if c.status == psutil.CONN_LISTEN
    ]
    assert len(listening) >= 5
    assert set(listening) == {"127.0.0.1"}


def test_only_the_item_that_kills_workers_is_given_up(cluster):
    def work(batch):
        if "poison" in batch:
            os.kill(os.getpid(), signal.SIGKILL)
        for item in batch:
            time.sleep(0.01)
            yield item, item.upper()

    items = {name: name for name in ["a", "poison", "b", "c", "d", "e"]}
    seen = {done.key: done for done in spread(cluster, work, items, most=2)}
    assert isinstance(seen.pop("poison").error, WorkerLostError)
    assert {key: done.result for key, done in seen.items()} == {name: name.upper() for name in "abcde"}


def test_a_missing_scheduler_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"), open_workers(tmp_path / "dask.json"):
        pass


def test_a_worker_opens_what_is_costly_once(cluster, tmp_path):
    @contextmanager
    def load():
        with (tmp_path / str(os.getpid())).open("a") as file:
            file.write("loaded ")
        yield os.getpid()

    for key in range(6):
        cluster.submit(key, lambda: resident("model", load))
    assert {str(done.result) for done in cluster.finished()} == {path.name for path in tmp_path.iterdir()}
    assert {path.read_text() for path in tmp_path.iterdir()} == {"loaded "}


def test_a_script_needs_no_guard_and_its_workers_die_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from cpath_race.cluster import open_workers\n"
        "print('started', flush=True)\n"
        "with open_workers(gpus=2) as workers:\n"
        "    workers.submit('sum', lambda: 1 + 1)\n"
        "    print(next(workers.finished()).result, flush=True)\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    # The pipe stays open for as long as any worker lives.
    done = subprocess.run(
        [sys.executable, script], stdout=subprocess.PIPE, text=True, timeout=120, check=False
    )
    assert done.stdout.split() == ["started", "2"]


def test_a_lost_scheduler_stops_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr("cpath_race.cluster.opening.CONNECT_SECONDS", 3)
    file, private = tmp_path / "dask.json", ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", "scheduler", "--port", "0", "--scheduler-file", file, *private]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            while not file.exists() and scheduler.poll() is None:
                time.sleep(0.1)
            with dask.config.set({"distributed.comm.timeouts.connect": "2s"}), open_workers(file) as workers:
                workers.submit("never", int)
                scheduler.kill()
                with pytest.raises(StoppedError, match="scheduler was lost"):
                    list(workers.finished())
        finally:
            scheduler.kill()
