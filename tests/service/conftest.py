import shutil
from contextlib import ExitStack

import pytest
import yaml

from tests.service.builders import marked_study
from tests.service.servers import serving
from tests.studies.builders import run_file


@pytest.fixture(autouse=True)
def no_token_from_outside(monkeypatch):
    monkeypatch.delenv("CPATH_RACE_TOKEN", raising=False)


@pytest.fixture
def serve():
    """``serve(folder, **settings)`` starts a service that lasts for the test."""
    with ExitStack() as stack:
        yield lambda folder, **settings: stack.enter_context(serving(folder, **settings))


@pytest.fixture(scope="package")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.skip("the pages are not tested: there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page with no cookies. A script's error, or a request that its policy forbids, fails the test."""
    with browser.new_context(viewport={"width": 1200, "height": 760}) as context:
        opened, errors = context.new_page(), []
        opened.set_default_timeout(120_000)  # a busy machine is slow, not wrong
        opened.on("pageerror", lambda error: errors.append(str(error)))
        opened.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield opened
    assert not errors


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    """The output of ``marked_study``. Copy it before you change it."""
    return marked_study(tmp_path_factory.mktemp("marked"))


@pytest.fixture(scope="package")
def client(study):
    with serving(study) as operator:
        yield operator


@pytest.fixture(scope="package")
def offered(study, tmp_path_factory):
    path = shutil.copytree(study.parent, tmp_path_factory.mktemp("offered") / "study") / "study.yaml"
    brief = {"map": False, "propose": 1}
    quiz = {"tutorial": "Look for a blue square.", "examples": 1, "practice": 2, "test": 4}
    analyses = {"phenotypes": dict(brief), "concepts": brief, "readers": quiz}
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"analyses": analyses}))
    run_file(path)
    return path.parent


@pytest.fixture
def offering(offered, tmp_path):
    """The test's own copy of ``study``, with both maps and a quiz. Its ``study.yaml`` is beside it."""
    return shutil.copytree(offered, tmp_path / "study") / "out"
