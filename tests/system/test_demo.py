import functools
import gzip
import hashlib
import json
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from dssm_encoder import Bundle
from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.demo.dataset import SPLITS
from dssm_reranker.demo.msrd import download_msrd
from support import dssm, refused


def test_the_demo_beats_a_fair_baseline_and_a_launch_rises_to_the_top(version, tmp_path):
    result = dssm("demo", "--version", version, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    for words in ("generated", "signals boosting: nDCG@10 +0.", "Median search", "gained most", "Ship: "):
        assert words in result.stdout

    def last_number(row):
        return float(re.findall(rf"^{row} .* ([\d.]+) *$", result.stdout, re.MULTILINE)[0])

    assert last_number("signals boosting") > last_number("BM25")
    assert last_number("at launch") > last_number("after hour 8") == 1
    assert Bundle.open(tmp_path / "model").manifest.weight > 0


def test_a_folder_that_is_no_dataset_is_refused(tmp_path):
    assert "lacks corpus.jsonl.gz" in dssm("demo", "--dataset", tmp_path).stderr


def test_a_download_is_checked_against_its_hash_and_split(tmp_path):
    table = "query_id\tquery\tdoc_id\tgrade\n" + "".join(f"q{n}\tfilm {n}\t{n % 2}\t1\n" for n in range(100))
    files = {"films.gz": json.dumps({"id": 1, "title": "Up"}) + "\n", "labels.gz": table}
    for name, text in files.items():
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    hashes = {name: hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in files}
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = f"http://127.0.0.1:{server.server_port}"
        dataset = download_msrd(tmp_path / "out", source, hashes)
        with refused("SHA-256"):
            download_msrd(tmp_path / "other", source, hashes | {"labels.gz": "0"})
        server.shutdown()
    assert [id for id, _ in dataset.documents()] == ["1"]
    assert sum(len(read_judgments(dataset.judgments(split))) for split in SPLITS) == 50
    assert not (tmp_path / "other").exists()
