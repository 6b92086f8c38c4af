"""What the commands refuse, and what they say, with no cluster."""

import pytest
from typer import BadParameter

import dssm_reranker as dssm
from dssm_cli.main import app
from dssm_cli.views.deployment import removed


@pytest.mark.parametrize("flags", [["--topics", "topics.tsv"], ["--every-match"]])
def test_scoring_a_run_refuses_a_flag_that_it_would_ignore(flags):
    with pytest.raises(BadParameter, match="takes only --judgments"):
        app(["eval", "--judgments", "qrels.txt", "--score-run", "run.txt", *flags], standalone_mode=False)


def test_the_release_is_shown(capsys):
    app(["--version"], standalone_mode=False)
    assert capsys.readouterr().out.startswith("dssm-rerank 0.")


def test_removing_everything_names_the_hidden_indexes_that_stay(capsys):
    removed(dssm.Removed(("shop",), ("v1",), stored_vectors=False), "shop", everything=True)
    assert ".dssm-deployments and .dssm-models stay" in capsys.readouterr().out
