"""The manual's commands are ones that the program takes, and its links lead somewhere."""

import re
import shlex

import pytest
from typer.main import get_command

from dssm_cli.main import app
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def commands():
    for page in PAGES:
        for line in re.findall(r"^dssm .*", page.read_text().replace("\\\n", ""), re.MULTILINE):
            yield from line.split(" && ")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("line", sorted(set(commands())))
def test_a_command_has_the_options_that_it_needs_and_no_others(line, tmp_path, monkeypatch):
    (tmp_path / "dssm.toml").write_text('index = "shop"')
    monkeypatch.chdir(tmp_path)
    command, words = get_command(app), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context(command.name, words).params


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
