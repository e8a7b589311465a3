import sys
from itertools import count

from cpath_race.progress import progress


def test_a_notebook_is_shown_plain_text_that_needs_no_widgets(monkeypatch, capsys):
    monkeypatch.setattr("tqdm.std.time", count().__next__)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    with progress("Encoding", 2) as advance:
        for amount in (1, 1.0000001):
            advance(amount)
    shown = capsys.readouterr().err
    assert "Encoding: 1 of 2" in shown and "\x1b" not in shown
