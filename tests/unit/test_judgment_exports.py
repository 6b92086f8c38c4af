"""The judgments that other tools and spreadsheets save."""

import gzip
import shutil
import zipfile

import openpyxl
import pytest

import dssm_reranker
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.deployment.target import Target
from dssm_reranker.training import config, on_index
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
    monkeypatch.setattr(config, "require_torch", lambda: None)  # The run ends before it would need PyTorch.
    monkeypatch.setattr(Target, "to_read", lambda *_: Target("shop", [], None))
    monkeypatch.setattr(on_index, "check_index", lambda *_: None)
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
    with refused("--topics"):
        grades(saved("3 qid:1 # a Blue mug\n3 qid:2 # b Red pan\n"))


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


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "нож"),
        ("cp1250", "żółty kubek"),
        ("cp1250", "žlutý hrneček"),
        ("cp1250", "čaj"),
        ("cp1250", "dřevěná židle"),
        ("cp1250", "kůže"),
        ("cp1250", "kuća"),
        ("cp1257", "kėdė"),
        ("cp1253", "μπλε κούπα"),
        ("cp1254", "mavi kaşık"),
        ("cp1255", "כוס כחולה"),
        ("cp949", "파란 컵"),
        ("mac_roman", "café"),
    ],
)
def test_another_code_page_is_not_read_as_windows_1252(saved, encoding, text):
    table = "query,doc_id,grade\n" + "blue cup,a,1\n" * 999 + f"{text},b,1\n"
    with refused("Line 1,001 seems to be in another code page"):
        grades(saved(table.encode(encoding)))


@pytest.mark.parametrize(
    "text",
    [
        *("lego®", "hyvää yötä", "größe", "ações", "¿añejo?", "« été » 5€", "nº1 ½in 2m³"),
        *("où est noël", "più caffè così", "conèixer història", "træarbejde uægte øl", "ideeën"),
    ],
)
def test_western_text_is_read_from_windows_1252(saved, text):
    table = "query,doc_id,grade\n" + f"{text},a,1\n" * 40
    assert grades(saved(table.encode("cp1252"))) == {text: {"a": 1}}


@pytest.mark.parametrize(("row", "header"), [(["mug", "b", "#DIV/0!"], "grade"), (["mug", "#N/A", 1], "doc_id")])
def test_a_failed_formula_is_refused_only_in_a_column_that_is_read(tmp_path, row, header):
    table = [["query", "doc_id", "grade", "share"], ["mug", "a", 1, "#DIV/0!"]]
    assert grades(workbook(tmp_path / "book.xlsx", May=table)) == {"mug": {"a": 1}}
    with refused(f"Row 2 .* for {header}.*failed formula"):
        grades(workbook(tmp_path / "book.xlsx", May=[*table, row]))


def test_a_judge_whose_name_has_rank_or_id_in_it_still_counts(saved):
    assert grades(saved("query,docid,David,Frank,Bob Price\nmug,a,1,2,3\n")) == {"mug": {"a": 2}}


@pytest.mark.parametrize(
    "content",
    ["3 qid:1 # a Blue mug\n3 qid:1 # a Blue mug\n", "3 qid:1 1:0.5 # doc_id:a\n", '{"1": {"a": 3}, "q 2": {"a": 3}}'],
)
def test_topics_come_before_what_only_looks_like_query_text(saved, content):
    topics = saved("id,query\n1,cup\nq 2,cup\n", "topics")
    assert grades(saved(content), topics=topics) == {"cup": {"a": 3}}


@pytest.mark.parametrize("line", ['1,"12"" pan, red"', '"1";"12"" pan, red"', '1\t12" pan, red\tA description'])
def test_a_topics_line_gives_only_its_query_text(saved, line):
    assert list(grades(saved("1 0 a 1\n"), topics=saved(line, "topics"))) == ['12" pan, red']


def test_a_topic_with_two_texts_is_refused(saved):
    with refused("topic 1 two texts"):
        grades(saved("1 0 a 1\n"), topics=saved("1 mug\n1 pan\n", "topics"))


TABLE = [["May"], [], [None, "Query", "Doc ID", "Grade"], [None, "mug", 7, 1.125], [None, "a,\nb", "007", 2, "Sure?"]]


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


def test_a_workbook_with_too_many_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("dssm_reranker.data.workbooks._MAX_CELLS", 10)
    with refused("over 10 cells"):
        grades(workbook(tmp_path / "book.xlsx", May=TABLE))


def test_an_older_workbook_is_told_how_to_be_saved(saved):
    with refused("be .xls, .ods .* as .xlsx or CSV"):
        grades(saved(b"\xd0\xcf\x11\xe0"))
