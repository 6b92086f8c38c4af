"""An experiment's figures and name, from input with the flaws that real input has."""

import json
from datetime import UTC, datetime

import pytest

import dssm_reranker as dssm
from dssm_encoder.progress import SILENT
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.clicks.logs.reading import read_logs
from dssm_reranker.data.database import temporary_database
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import name_for
from dssm_reranker.experiments.definition import Arm, Experiment
from dssm_reranker.experiments.outcomes import read_outcomes
from dssm_reranker.operations.experimenting import _default_name
from support import refused


def outcomes_of(log):
    arms = [Arm(name=name, model=None, weight=None, share=1) for name in "ab"]
    experiment = Experiment(name="e", arms=arms, metric="ctr", interleaved=False, clients=40, started=datetime.now(UTC))
    with temporary_database() as db:
        read_logs(db, Logs([log]), None, ("client_id",), SILENT)
        outcomes, _ = read_outcomes(db, experiment, None, SILENT)
    return outcomes["a"]


def table_with(amounts, folder):
    """Each client searches once, and clicks."""
    rows = [f's{n},c{n:02},a,cup,mug,1,1,"{amount}"' for n, amount in enumerate(amounts)]
    log = folder / "log.csv"
    log.write_text("\n".join(["query_id,client_id,arm,query,doc_id,position,clicked,revenue", *rows]))
    return log


def ubi_with(amounts, folder):
    records = []
    for n, amount in enumerate(amounts):
        search = {"query_id": f"s{n}", "client_id": f"c{n:02}"}
        purchase = {"object": {"object_id": "mug"}, "revenue": amount}
        records.append(search | {"user_query": "cup", "query_attributes": {"dssm_arm": "a"}})
        records.append(search | {"action_name": "purchase", "event_attributes": purchase})
    log = folder / "log.jsonl"
    log.write_text("\n".join(map(json.dumps, records)))
    return log


@pytest.mark.parametrize("log_with", [table_with, ubi_with])
@pytest.mark.parametrize(
    "amounts",
    [
        {"9.50": 9.5, "n/a": 0, "NULL": 0, "-": 0, "": 0, "1,250": 1250, "$1,250.50": 1250.5, "-$3": 0},
        {"\\N": 0, "#N/A": 0, "NaN": 0, "\N{EM DASH}": 0, "3": 3},
        {"9,50 €": 9.5, "1.250 €": 1250, "1 250,50": 1250.5},
    ],
)
def test_revenue_is_read_as_people_write_it(log_with, amounts, tmp_path):
    assert outcomes_of(log_with(amounts, tmp_path))["revenue"].tolist() == list(amounts.values())


@pytest.mark.parametrize("log_with", [table_with, ubi_with])
@pytest.mark.parametrize("amount", ["12 dollars", "1e999"])
def test_other_revenue_is_refused_by_name_but_only_where_it_counts(log_with, amount, tmp_path):
    log = log_with(["9.50", amount, "3"], tmp_path)
    with refused(f"has '{amount}' for .*revenue"):
        outcomes_of(log)
    assert dssm.connect().judge_clicks(log, out=tmp_path / "grades.tsv").clicks == 3


def test_a_placeholder_for_revenue_is_no_click(tmp_path):
    rows = ["query_id,client_id,arm,doc_id,position,clicked,revenue"]
    for client in range(40):
        clicked = int(client % 4 == 0)
        rows.append(f"s{client},c{client},a,mug,1,0,NA")
        rows.append(f"s{client},c{client},a,pan,2,{clicked},{'9.50' if clicked else 'NA'}")
    log = tmp_path / "log.csv"
    log.write_text("\n".join(rows))
    outcomes = outcomes_of(log)
    assert [outcomes[metric].mean() for metric in ("ctr", "rr", "revenue")] == [1 / 4, 1 / 8, 9.5 / 4]


def test_one_wrong_clock_does_not_change_the_planned_days(tmp_path):
    def planned_days(time_of_one_search):
        rows = ["query_id,client_id,doc_id,clicked,timestamp", f"s,c,mug,0,{time_of_one_search}"]
        rows += [f"s{n},c{n},mug,{int(n % 3 == 0)},2026-03-{1 + n // 100:02}T12:00:00Z" for n in range(700)]
        (tmp_path / "log.csv").write_text("\n".join(rows))
        return dssm.connect().plan_experiment(tmp_path / "log.csv", effect=0.2).days

    assert planned_days("1970-01-01T00:00:00Z") == planned_days("2026-03-02T12:00:00Z")


def test_the_default_name_starts_as_a_name_must_though_the_index_is_a_bare_pattern():
    assert _default_name(Deployment(name=name_for("*")))[0].isalnum()
