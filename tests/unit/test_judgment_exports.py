"""The judgments that other tools and spreadsheets save."""

import gzip
import shutil
import zipfile

import openpyxl
import pytest

import dssm_reranker
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.training import on_index, training_data
from support import ROOT, ndjson, refused

JUDGMENTS = ROOT / "tests/exports/judgments"
ACCENTED = {"café mug": {"sku-1": 3, "sku-2": 0}, "crème brûlée dish": {"sku-3": 2}}
BY_TOPIC = {"blue cup": {"sku-1": 2, "sku-2": 0}, "oak table": {"sku-3": 1}}


def grades(path, **options):
    return {query.text: query.grades for query in read_judgments(path, **options)}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="judgments"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("excel.xlsx", {"café mug": {"sku-1": 3, "sku-2": 0}}),
        ("cp1252.csv", ACCENTED),
        ("unicode-text.txt", ACCENTED),
        ("ranklib.txt", {"blue cup": {"sku-1": 3, "sku-2": 0}}),
        ("workbench-long-metadata.json", {"blue cup": {"sku-1": 0.8, "sku-2": 0}}),
    ],
)
def test_an_export_is_read(name, expected):
    assert grades(JUDGMENTS / name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("beir.tsv", BY_TOPIC | {"blue cup": {"sku-1": 2}}), ("ranx.json", BY_TOPIC), ("qrels-covid.txt", BY_TOPIC)],
)
def test_judgments_by_query_id_take_their_text_from_topics(name, expected):
    assert grades(JUDGMENTS / name, topics=JUDGMENTS / "topics.tsv") == expected
    assert list(grades(JUDGMENTS / name, need_query_text=False)) == ["1", "2"]
    with refused("lacks their text.*--topics"):
        grades(JUDGMENTS / name)


def test_train_takes_the_text_of_its_judgments_and_of_dev_from_topics(monkeypatch, saved, tmp_path):
    monkeypatch.setattr(on_index, "check_index", lambda *_: None)
    monkeypatch.setattr(training_data, "check_ids_match", lambda *_: set())
    index = dssm_reranker.connect().index("shop")
    query = {"query": {"match": {"title": "%SearchText%"}}}
    # The two files name one query by different ids, which only its text can show.
    files = {"judgments": saved("1 0 a 1\n"), "dev": saved("2 0 a 1\n", "dev")}
    with refused("Every query in .* is in .*dev too"):
        index.train(query=query, fields="title", out=tmp_path / "out", topics=saved("1 mug\n2 mug\n", "ids"), **files)


def test_a_beir_dataset_needs_no_topics(saved, tmp_path):
    (tmp_path / "qrels").mkdir()
    shutil.copy(JUDGMENTS / "beir.tsv", tmp_path / "qrels/test.tsv")
    saved(ndjson({"_id": "1", "text": "mug", "metadata": {}}, {"_id": "2", "text": "pan"}), "queries.jsonl")
    assert grades(tmp_path / "qrels/test.tsv") == {"mug": {"sku-1": 2}, "pan": {"sku-3": 1}}


@pytest.mark.parametrize(
    "content",
    [
        "# qid:1: blue cup*1\n#\n\n3 qid:1 1:0.5 2:9 # a Blue mug\n0 qid:1 1:0.1 2:3 # b Red mug\n",
        '3 qid:1 # a "blue cup"\n0 qid:1 # b "blue cup"\n',
        '{"blue cup": {"a": 3, "b": "0", "c": null}}',
        "query,docid,score\nblue\xa0 cup,a,3\nblue cup,b,0\n",
        ndjson({"query": "blue cup", "doc_id": ["a", "b"], "grade": [3, 0]}),
    ],
)
def test_other_layouts_give_the_same_judgments(saved, content):
    assert grades(saved(content)) == {"blue cup": {"a": 3, "b": 0}}


def test_ranklibs_titles_are_not_taken_for_queries(saved):
    with refused("--topics"):
        grades(saved("3 qid:1 # a Blue mug\n0 qid:1 # b Red mug\n"))


def test_a_rank_is_never_part_of_a_grade(saved):
    with refused("Is the score a judgment"):
        grades(JUDGMENTS / "query-docid-score-and-rank.csv")
    with refused("no column grade"):
        grades(saved("query,docid,position,stars\nmug,a,9,3\n"))


def test_a_fraction_is_not_taken_for_thousands():
    frequencies = [query.frequency for query in read_judgments(JUDGMENTS / "frequency.csv")]
    assert frequencies == [0.125, 1.25, 0.5, 0.0625, 12.345]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (("1,250", "7"), [1250, 7]),
        (("1,250", "0,5"), [1.25, 0.5]),
        (("1.250", "1.000.000"), [1250, 1e6]),
        (("1.250,5", "1'250"), [1250.5, 1250]),
        (("1,250.5", "1e3"), [1250.5, 1000]),
    ],
)
def test_a_columns_clear_numbers_settle_its_unclear_ones(saved, written, expected):
    path = saved("query;doc_id;grade;frequency\nmug;a;1;{}\npan;b;1;{}\n".format(*written))
    assert [query.frequency for query in read_judgments(path)] == expected


def test_a_number_that_can_be_read_two_ways_is_refused(saved):
    with refused("Row 1 .* '1.250' for frequency, which can be read two ways"):
        grades(saved("query,doc_id,grade,frequency\nmug,a,1,1.250\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["☕ ☕", "café"])
def test_text_keeps_its_letters_in_each_encoding(saved, encoding, text):
    assert grades(saved(f"query\tdoc_id\tgrade\n{text}\tsku-1\t1\n".encode(encoding))) == {text: {"sku-1": 1}}


def test_text_that_cannot_be_converted_is_refused(saved):
    table = "query,doc_id,grade\ncafé mug,a,1\n"
    with refused("not wholly text in UTF-8"):
        grades(saved(table.encode() + "crème dish,b,1\n".encode("cp1252")))
    with refused("not in UTF-8, as a file must be that is compressed"):
        grades(saved(gzip.compress(table.encode("cp1252")), "judgments.gz"))


TABLE = [["May"], [], [None, "Query", "Doc ID", "Grade"], [None, "mug", 7, 1.125], [None, "a,\nb", "007", 2]]


def test_a_workbook_gives_the_sheet_that_has_the_table(tmp_path):
    path = workbook(tmp_path / "book.xlsx", Notes=[["Read me"]], Grades=TABLE)
    assert grades(path) == {"mug": {"7": 1.125}, "a, b": {"007": 2}}


def test_a_workbook_with_two_tables_is_refused(tmp_path):
    with refused("several sheets: May, June"):
        grades(workbook(tmp_path / "book.xlsx", May=TABLE, June=TABLE))


def test_a_workbook_that_unpacks_hugely_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.infolist()[0].file_size = 10**9
    with refused("unpacks to over 500 MB"):
        grades(tmp_path / "book.xlsx")

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "query"
    book.save(tmp_path / "sparse.xlsx")
    with refused("can't be read as a workbook"):
        grades(tmp_path / "sparse.xlsx")
