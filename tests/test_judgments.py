import gzip

import duckdb
import numpy as np
import pytest
from scipy import stats

from dssm_encoder import DssmError
from dssm_reranker.relevance.difference import Difference
from dssm_reranker.relevance.judgments import JudgedQuery, hold_out, read_judgments
from dssm_reranker.relevance.metrics import Scorer
from dssm_reranker.relevance.weight import choose_weight
from support import Notes

EXPECTED = {'12" pan': {"007": 2, "1e5": 0.5}, "null": {"NA": 1}}
CSV = 'query,doc_id,grade\n"12"" pan",007,2\n"12"" pan",1e5,0.5\nnull,NA,1\n'


def grades(path):
    return {query.text: query.grades for query in read_judgments(path)}


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace("0.5", "0,5"),
        CSV.replace(",", "\t"),
        'query\tdoc_id\tgrade\n12" pan\t007\t2\n12" pan\t1e5\t0.5\nnull\tNA\t1',
        CSV.replace("query,doc_id,grade", " Query ,Doc ID,RATING"),
        "Judgments, May\n\n" + CSV.replace("null", "\n,,\nnull") + ",,\n\n",
        CSV + "unrated,,\n",
        '{"query": "12\\" pan", "doc_id": "007", "grade": 2}\n{"query": "12\\" pan", "doc_id": "1e5", "grade": "0.5"}\n'
        '{"query": "null", "doc_id": "NA", "grade": 1}\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "it's [1].txt").write_bytes(content.encode())
    (tmp_path / "packed.gz").write_bytes(gzip.compress(content.encode()))
    assert grades(tmp_path / "it's [1].txt") == grades(tmp_path / "packed.gz") == EXPECTED


def test_parquet_is_read(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    duckdb.execute(f"COPY (FROM read_csv('{tmp_path}/a.csv', all_varchar = true)) TO '{tmp_path}/a.parquet'")
    assert grades(tmp_path / "a.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"query,doc_id\nmug,1\n", "no column grade"),
        (b"query,doc_id,grade\nmug,1,good\n", "Row 1 .* 'good'"),
        (b"query,doc_id,grade\nmug,1,nan\n", "Row 1 .* 'nan'"),
        (b"query,doc_id,grade\nmug,,1\n", "no doc_id"),
        (b"query,doc_id,grade\nmug,1,0\n", "no grade above 0"),
        (b"query,doc_id,grade\nmug, tin,1,2\n", "more values than the header"),
        (b"query,doc_id,grade,Grade\nmug,1,2,3\n", "two columns"),
        (b"query_id,query,doc_id,grade\n1,mug,1,2\n1,pan,1,2\n", "already stands for"),
        ("query,doc_id,grade\ncafé,1,2\n".encode("cp1252"), "UTF-8"),
        (CSV.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(DssmError, match=message):
        read_judgments(tmp_path / "bad.csv")


def test_ungraded_rows_are_counted_and_repeated_ones_averaged(tmp_path):
    (tmp_path / "a.csv").write_text("query,doc_id,grade\nmug,1,3\nmug,1,0\nmug,2,\n")
    notes = Notes()
    assert read_judgments(tmp_path / "a.csv", notes)[0].grades == {"1": 1.5}
    assert "no grade" in notes.notes[0]


def test_holding_out_loses_no_query_and_ignores_the_files_order():
    queries = [JudgedQuery(str(number), f"query {number}", {}) for number in range(3000)]
    train, dev = hold_out(queries, seed=0)
    assert (len(dev), sorted(train + dev, key=lambda query: int(query.id))) == (300, queries)
    assert hold_out(queries[::-1], seed=0)[1] == dev != hold_out(queries, seed=1)[1]


def test_fractional_grades_are_the_gain_and_an_unanswered_query_counts_as_0():
    queries = [JudgedQuery("1", "mug", {"a": 0.25, "b": 1}), JudgedQuery("2", "pan", {"a": 1})]
    expected = (0.25 + 1 / np.log2(3)) / (1 + 0.25 / np.log2(3))
    assert Scorer(queries).per_query([["a", "b"], []])["nDCG@10"] == pytest.approx([expected, 0])


def test_the_paired_test_agrees_with_scipys():
    before, after = np.random.default_rng(0).random((2, 50))
    ours, theirs = Difference.between(before, after), stats.ttest_rel(after, before)
    assert (ours.low, ours.high, ours.p_value) == pytest.approx((*theirs.confidence_interval(), theirs.pvalue))


def test_the_weight_is_the_one_with_the_surest_gain_or_0():
    unsure, sure = Difference(0.05, -0.01, 0.11, 0.1, 9, 5), Difference(0.02, 0.01, 0.03, 0.01, 5, 0)
    assert (choose_weight({1: sure, 3: unsure}), choose_weight({3: unsure})) == (1, 0)


def test_clicks_get_the_largest_usual_weight_that_is_as_good_as_the_surest():
    def gains(means):
        return {weight: Difference(mean, mean - 0.004, mean + 0.004, 0.01, 9, 5) for weight, mean in means.items()}

    assert choose_weight(gains({1: 0.02, 2: 0.018, 2.5: 0.01}), from_clicks=True) == 2
    assert choose_weight(gains({1: 0.02, 2.5: 0.03, 10: 0.09}), from_clicks=True) == 2.5
    assert choose_weight(gains({1: 0.003, 10: 0.09}), from_clicks=True) == 0
