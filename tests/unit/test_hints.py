"""The library names arguments and calls, and the CLI makes real flags and commands of them."""

import ast
import re
import subprocess
import sys

import pytest
from typer.main import get_command

from dssm_cli.main import app
from dssm_reranker.hints import in_cli_terms
from support import ROOT

LIBRARY = sorted(path for folder in ("encoder", "reranker") for path in (ROOT / folder).rglob("*.py"))


def messages(path):
    """Its strings, but for docstrings."""
    tree = ast.parse(path.read_text())
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def commands(command, name="dssm"):
    yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {child_name}")


def test_the_library_names_no_flag_and_its_advice_becomes_flags_that_exist():
    known = dict(commands(get_command(app)))
    flags = {flag for one in known.values() for option in one.params for flag in (*option.opts, *option.secondary_opts)}
    a_command = "|".join(name for name in known if name != "dssm")
    advised = set()
    for path in (path for path in LIBRARY if path.name != "hints.py"):
        for message in messages(path):
            assert not re.search(rf"(?<![\w-])--[a-z]|\b({a_command})\b", message), (path, message)
            in_cli = in_cli_terms(message)
            assert not re.search(r"`\w+\(.*\)`", in_cli), (path, message)
            advised |= set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", in_cli))
    assert len(advised) > 20
    assert advised <= flags


@pytest.mark.parametrize(
    ("library", "cli"),
    [
        ("Run `remove_all()`.", "Run dssm remove --all --index 'shop-*'."),
        ('Give `headers={"doc_id": "sku"}`.', "Give --column doc_id=sku."),
        ('As `arms=["bm25:90", "MODEL:10"]`.', "As --arm bm25:90 --arm MODEL:10."),
        ("No script `unknown()` here.", "No script `unknown()` here."),
    ],
)
def test_advice_is_put_in_the_clis_terms(library, cli):
    assert in_cli_terms(library, "shop-*") == cli


def test_every_public_name_can_be_imported_without_torch():
    code = "import sys; from dssm_reranker import *; from dssm_encoder import *; sys.exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0
