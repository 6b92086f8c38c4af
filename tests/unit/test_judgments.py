"""Judgments in each format, and the metrics that are computed from them."""

import csv
import gzip

import duckdb
import numpy as np
import openpyxl
import pytest
from scipy import stats

from dssm_encoder.formats.known import Known
from dssm_reranker.data.judgments import JudgedQuery, read_judgments
from dssm_reranker.evaluation.comparison import head_and_tail
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.evaluation.metrics import Scorer
from support import Notes, refused, shared_data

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
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with refused(message):
        read_judgments(tmp_path / "bad.csv")


def test_ungraded_rows_are_counted_and_repeated_ones_averaged(tmp_path):
    (tmp_path / "a.csv").write_text("query,doc_id,grade\nmug,1,3\nmug,1,0\nmug,2,\n")
    notes = Notes()
    assert read_judgments(tmp_path / "a.csv", notes)[0].grades == {"1": 1.5}
    assert "no grade" in notes.notes[0]


@pytest.mark.parametrize(
    "topics",
    [
        "7\tblue mug\n",
        "query_id,query\n7,blue mug\n",
        '{"_id": "7", "text": "blue mug"}\n',
        "<top>\n<num> Number: 7\n<title> blue mug\n\n<desc> Description:\nMugs.\n</top>\n",
    ],
)
def test_qrels_take_their_query_text_from_topics(tmp_path, topics):
    (tmp_path / "qrels").write_text("7 0 007 2\n\n7\tQ0\tNA\t-1\n")
    (tmp_path / "topics").write_text(topics)
    assert read_judgments(tmp_path / "qrels", topics=tmp_path / "topics") == [
        JudgedQuery("7", "blue mug", {"007": 2, "NA": 0})
    ]
    with refused("--topics"):
        read_judgments(tmp_path / "qrels")


def test_a_quepid_book_gives_the_mean_of_its_judges(tmp_path):
    (tmp_path / "book.csv").write_text("query,docid,Judge 1,Judge 2\nmug,a,3.0,2.0\nmug,b,,1.0\nunrated,,,\n")
    assert [query.grades for query in read_judgments(tmp_path / "book.csv")] == [{"a": 2.5, "b": 1}]


def test_real_quepid_and_workbench_exports_are_read():
    quepid = shared_data("formats/quepid/basic.csv")
    rated = {(row["query"], row["docid"]) for row in csv.DictReader(quepid.open()) if row["rating"]}
    read = set()
    for query in read_judgments(quepid):
        read.update((query.text, id) for id in query.grades)
    assert read == rated
    first = read_judgments(shared_data("formats/workbench/judgments.json.gz"))[0]
    assert (first.text, first.grades["B07NCQWCQS"], first.grades["B07QLRTGVQ"]) == ("t towels kitchen", 100, 10)


def test_fractional_grades_are_the_gain_and_an_unanswered_query_counts_as_0():
    queries = [JudgedQuery("1", "mug", {"a": 0.25, "b": 1}), JudgedQuery("2", "pan", {"a": 1})]
    expected = (0.25 + 1 / np.log2(3)) / (1 + 0.25 / np.log2(3))
    assert Scorer(queries).per_query([["a", "b"], []])["nDCG@10"] == pytest.approx([expected, 0])


def test_the_paired_test_agrees_with_scipys():
    before, after = np.random.default_rng(0).random((2, 50))
    found = Difference.between(before, after)
    expected = stats.ttest_rel(after, before)
    assert (found.low, found.high, found.p_value) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_the_head_makes_half_of_the_searches():
    def head(*frequencies):
        segments = head_and_tail([JudgedQuery("", "", {}, frequency) for frequency in frequencies])
        return segments["head"].tolist() if segments else None

    assert (head(1, 30, 25, 20, 5), head(2, 1, 1, 1, 1), head(1, 1)) == (
        [False, True, True, False, False],
        [True, False, False, False, False],
        None,
    )


@pytest.mark.parametrize(
    ("before", "after", "interval"),
    [([0.2, 0.9], [0.8, 0.7], (-1, 1)), ([0.1, 0.1], [0.9, 1.0], (0.2147, 1)), ([0.75], [0.25], (-1, 0.5))],
)
def test_the_interval_of_very_few_queries_holds_only_changes_that_are_possible(before, after, interval):
    gain = Difference.between(np.array(before), np.array(after))
    assert (gain.low, gain.high) == pytest.approx(interval, abs=0.0001)


def test_spellings_that_differ_in_case_or_spacing_are_one_query(tmp_path):
    rows = "GRAVITY  well,a,3,5\ngravity well,b,1,2\ngravity well,a,1,2\n"
    (tmp_path / "judgments.csv").write_text("query,doc_id,grade,frequency\n" + rows)
    [query] = read_judgments(tmp_path / "judgments.csv")
    assert (query.text, query.grades, query.frequency) == ("GRAVITY well", {"a": 2, "b": 1}, 7)
    assert Known().plus([], [query.text]).has_query("Gravity Well")


def test_thousands_of_empty_columns_change_nothing(tmp_path):
    (tmp_path / "wide.csv").write_text(CSV.replace("\n", "," * 16_000 + "\n"))
    book = openpyxl.Workbook()
    for row in csv.reader(CSV.splitlines()):
        book.active.append(row)
    book.active["XFD2"] = book.active["XFC90"] = "a note"
    book.save(tmp_path / "wide.xlsx")
    assert grades(tmp_path / "wide.csv") == grades(tmp_path / "wide.xlsx") == EXPECTED
