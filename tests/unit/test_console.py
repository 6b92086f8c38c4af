"""What the terminal shows is never read as markup."""

import sys

from dssm_cli import console


def test_a_progress_bar_shows_a_path_with_brackets_as_it_is(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with console.progress() as progress:
        progress.advance("Reading logs[old]/a.csv", 0, None)
    assert "logs[old]/a.csv" in capsys.readouterr().err
