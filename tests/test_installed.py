"""The built wheel works outside the checkout: it holds every file, and ``init``, ``run`` and ``serve`` find them."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cpath_race.studies.presets import PRESETS
from tests.builders import planted_cohort
from tests.service.servers import serving_apart
from tests.studies.builders import write_study

pytestmark = pytest.mark.processes

ROOT = Path(__file__).parents[1]


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(folder):
    return {f.relative_to(folder) for f in folder.rglob("*") if f.is_file() and f.suffix != ".pyc"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    built, site = tmp_path_factory.mktemp("built"), tmp_path_factory.mktemp("site")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", built, cwd=ROOT)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *built.glob("*.whl"))
    return site


@pytest.fixture(autouse=True)
def elsewhere(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.chdir(tmp_path)


def test_the_wheel_holds_the_package_and_its_presets_and_nothing_else(site):
    assert Path(python("-c", "import cpath_race; print(cpath_race.__file__)")).is_relative_to(site)
    presets = {"configs" / file for file in files(ROOT / "configs")}
    assert files(site / "cpath_race") == files(ROOT / "cpath_race") | presets
    assert {entry.name for entry in site.iterdir() if entry.suffix != ".dist-info"} == {"bin", "cpath_race"}


@pytest.mark.parametrize("preset", PRESETS)
def test_init_writes_each_preset(site, preset):
    python(site / "bin/cpath-race", "init", preset)
    assert Path(f"{preset}.yaml").read_bytes() == (ROOT / f"configs/{preset}.yaml").read_bytes()


def test_a_study_runs_and_is_served(site, tmp_path):
    study = write_study(tmp_path, *planted_cohort(tmp_path / "store"), ["performance"])
    python(site / "bin/cpath-race", "run", study, "--out", "out")
    assert pd.read_csv("out/results.csv").query("metric == 'auc'")["estimate"].min() > 0.9
    with serving_apart("out") as client:
        assets = re.findall(r'"[./]*(static/[^"]+)"', client.get("/", follow_redirects=True).text)
        assert {client.get(f"/{asset}").status_code for asset in assets} == {200}
        assert "S000" in client.get("/api/slides").text
