import pytest


@pytest.fixture
def make(tmp_path):
    """Write files below the test's folder: names alone for empty ones, or a name and its text."""

    def write(*names, text=""):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / names[0]

    return write
