"""Logs in a folder, on standard input, and in a bucket of a local S3 server."""

import gzip
import io
import os
import sys

import duckdb
import pytest

import dssm_reranker
from dssm_reranker.api.options import configured_logs
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.data.places import RemoteFile
from learners import Reader, Traffic, as_csv, clients_of, without_a_node
from support import dssm, eventually, refused
from web_servers import URLS, cloudfront, nginx, requests_of

SEARCHES = Traffic(queries=12, an_hour=10, clients=300).searches(0, 30)
FIRST, SECOND, THIRD = SEARCHES[:100], SEARCHES[100:200], SEARCHES[200:]


@pytest.fixture
def judge(tmp_path):
    def run(*logs, **options):
        dssm_reranker.Connection(None).judge_clicks(logs, out=tmp_path / "out.tsv", **options)
        return {judged.text: judged.grades for judged in read_judgments(tmp_path / "out.tsv")}

    return run


@pytest.fixture
def expected(judge, tmp_path):
    (tmp_path / "whole.csv").write_bytes(as_csv(SEARCHES))
    return judge(tmp_path / "whole.csv")


@pytest.fixture
def following(tmp_path, monkeypatch):
    """Makes a reader of the logs that a configuration has, as a watcher finds them."""
    without_a_node(monkeypatch)

    def reader(*logs, **keys):
        config = dssm_reranker.Config(index="shop", logs=logs, **keys)
        return Reader(tmp_path / "logs", find_logs=lambda: configured_logs(config, waits=False))

    return reader


@pytest.fixture
def bucket(monkeypatch):
    """Gives a function that puts an object into the bucket `logs`."""
    moto = pytest.importorskip("moto.server")
    s3fs = pytest.importorskip("s3fs")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    store = s3fs.S3FileSystem(endpoint_url=settings["ENDPOINT_URL"], skip_instance_cache=True)
    store.mkdir("logs")
    yield lambda key, content: store.pipe(f"logs/{key}", content)
    store.rm("logs", recursive=True)
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_a_folder_is_read_with_its_subfolders_and_without_its_bookkeeping(judge, expected, tmp_path):
    contents = {
        "a.csv": as_csv(FIRST),
        "day=2/b.csv": as_csv(SECOND + THIRD),
        "_SUCCESS": b"ok",
        ".c/d": b"?",
        "e": b"",
    }
    for name, content in contents.items():
        (tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "logs" / name).write_bytes(content)
    assert judge(tmp_path / "logs") == judge(f"{tmp_path}/logs/**/*.csv") == expected

    (tmp_path / "dssm.toml").write_text('index = "shop"\nlogs = ["logs/", "s3://a/b", "index:c-*", "-"]')
    files = [str(tmp_path / "logs" / name) for name in ("a.csv", "day=2/b.csv")]
    assert dssm_reranker.Config.read(tmp_path / "dssm.toml").log_names == [*files, "s3://a/b", "index:c-*", "-"]


@pytest.mark.parametrize(
    ("name", "message"), [("none.csv", "no file .*none.csv"), ("", "no file in"), ("ftp://a/b", "s3:// or gs://")]
)
def test_a_name_that_stands_for_nothing_is_refused(judge, tmp_path, name, message):
    with refused(message):
        judge(name if "://" in name else tmp_path / name)


def test_the_command_reads_standard_input(expected, tmp_path):
    printed = dssm("clicks", "-", "--out", tmp_path / "piped.tsv", input=as_csv(SEARCHES).decode())
    assert "Read     standard input: 1,500 rows" in printed.stdout
    assert {judged.text: judged.grades for judged in read_judgments(tmp_path / "piped.tsv")} == expected


def test_a_compressed_log_that_its_name_hides_is_called_so(judge, tmp_path):
    (tmp_path / "log.csv").write_bytes(gzip.compress(as_csv(SEARCHES)))
    with refused("log.csv is compressed"):
        judge(tmp_path / "log.csv")


def test_standard_input_is_followed_while_it_stays_open(following, monkeypatch):
    content = nginx(requests_of(SEARCHES)).encode().rstrip()
    half = len(nginx(requests_of(FIRST))) + 40
    out, into = os.pipe()
    with io.FileIO(out) as stdin, io.BufferedWriter(io.FileIO(into, "w")) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        reader = following("-", **URLS)
        assert reader.learn().clicks == 0
        pipe.write(content[:half])
        pipe.flush()
        eventually(lambda: reader.find_logs().files[0].stamp[0] == half)
        reader.learn()
        assert reader.clients() == clients_of(FIRST)

        pipe.write(content[half:])
        pipe.close()
        eventually(lambda: reader.find_logs().files[0].has_ended)
        reader.learn()
    assert reader.clients() == clients_of(SEARCHES)


def test_objects_give_what_files_give(judge, expected, bucket, tmp_path):
    (tmp_path / "third.csv").write_bytes(as_csv(THIRD))
    duckdb.read_csv(str(tmp_path / "third.csv")).to_parquet(str(tmp_path / "third.parquet"))
    bucket("clicks/1.csv", as_csv(FIRST))
    bucket("clicks/deeper/2.csv.gz", gzip.compress(as_csv(SECOND)))
    bucket("clicks/3.parquet", (tmp_path / "third.parquet").read_bytes())
    bucket("clicks/_SUCCESS", b"ok")
    bucket("clicks-of-staging/1.csv", b"broken")
    one_by_one = ("s3://logs/clicks/1.csv", "s3://logs/clicks/deeper/", "s3://logs/clicks/*.parquet")
    assert judge("s3://logs/clicks") == judge(*one_by_one) == expected

    with refused("s3://logs/clicks-of-staging/1.csv has no column query"):
        judge("s3://logs/clicks-of-staging/")
    with refused("s3://nothing/"):
        judge("s3://nothing/")


def test_only_objects_that_are_new_or_have_changed_are_fetched(following, bucket, monkeypatch):
    def put(key, searches):
        bucket(key, gzip.compress(cloudfront(requests_of(searches)).encode()))

    fetched, opened = set(), RemoteFile.open
    monkeypatch.setattr(RemoteFile, "open", lambda file, mode: fetched.add(file.name) or opened(file, mode))
    reader = following("s3://logs/cdn/", **URLS)
    put("cdn/1.gz", FIRST)
    put("cdn/2.gz", SECOND[:50])
    reader.learn()
    fetched.clear()
    put("cdn/2.gz", SECOND)
    put("cdn/3.gz", THIRD)
    reader.learn()
    assert (reader.clients(), reader.learn().cleaned, fetched) == (clients_of(SEARCHES), None, {"2.gz", "3.gz"})
