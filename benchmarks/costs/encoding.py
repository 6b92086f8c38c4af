"""Encoding against transformers, each on one thread; the heap that a model takes; and the time of `dssm --help`."""

import functools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

from costs.bench import Bench, heading, row
from dssm_encoder import Encoder
from dssm_plugin import Distribution, build_plugin

MINILM = "Xenova/all-MiniLM-L6-v2"
_BATCH = 16
_TIMED_DOCUMENTS = 5000


class _Seconds(NamedTuple):
    query: float
    document: float


def measure(bench: Bench) -> None:
    """Print how long each encoder takes for a query and a document, and the figures that go with those."""
    encoder = Encoder(bench.model())
    warm_queries, queries = bench.queries
    all_sources = list(bench.documents(len(bench.originals) + _TIMED_DOCUMENTS))
    warm_sources = all_sources[:-_TIMED_DOCUMENTS]
    sources = all_sources[-_TIMED_DOCUMENTS:]
    texts = [" ".join(encoder.texts_of(source)) for source in sources[:320]]

    minilm = _minilm()
    in_minilm = _Seconds(
        query=minilm_query_seconds(queries),
        document=_seconds_per_text(minilm, _batches(texts)),
    )
    encoder.encode_documents(warm_sources)
    in_python = _Seconds(
        query=_median_seconds(lambda query: encoder.encode_queries([query]), queries, warm_queries),
        document=_seconds_per_text(encoder.encode_documents, [sources]),
    )
    java = _in_java(bench, {"queries": [warm_queries, queries], "documents": [warm_sources, sources]})
    in_plugin = _Seconds(java["query"], java["document"])

    heading("encoder", "one query", "as fast as MiniLM, times", "a document", "as fast as MiniLM, times")
    for name, seconds in {"MiniLM": in_minilm, "the plugin": in_plugin, "Python": in_python}.items():
        row(name, *_cells(seconds.query, in_minilm.query), *_cells(seconds.document, in_minilm.document))

    heading("other", "figure")
    row("heap for a loaded model", f"{java['heap'] / 1e6:.1f} MB")
    row("`dssm --help`", f"{_median_seconds(_help, range(11), [0]):.2f} s")


def minilm_query_seconds(queries: Sequence[str]) -> float:
    """On one thread."""
    minilm = _minilm()
    return _median_seconds(lambda query: minilm([query]), queries[:500], queries[-50:])


def _cells(seconds: float, baseline_seconds: float) -> tuple[str, str]:
    return f"{1e6 * seconds:,.1f} µs", f"{baseline_seconds / seconds:,.0f}"


@functools.cache
def _minilm() -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx"), options)
    tokenizer = AutoTokenizer.from_pretrained(MINILM).backend_tokenizer
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    inputs = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def run(texts: Sequence[str]) -> Any:
        encoded = tokenizer.encode_batch(texts)
        feeds = {}
        for input_name, attribute in inputs.items():
            feeds[input_name] = np.array([getattr(encoding, attribute) for encoding in encoded])
        return session.run(None, feeds)

    return run


def _batches(texts: Sequence[str]) -> list[list[str]]:
    """Of like length, so that a transformer wastes little on padding."""
    ordered = sorted(texts, key=len)
    return [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]


def _median_seconds(work: Callable[[Any], object], items: Sequence[Any], warming: Sequence[Any]) -> float:
    times = []
    for item in (*warming, *items):
        start = time.perf_counter()
        work(item)
        times.append(time.perf_counter() - start)
    return median(times[len(warming) :])


def _seconds_per_text(work: Callable[[Any], object], batches: Sequence[Sequence[Any]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        work(batch)
    return (time.perf_counter() - start) / sum(map(len, batches))


def _in_java(bench: Bench, inputs: object) -> Any:
    home = Distribution.of_opensearch().home
    with tempfile.TemporaryDirectory() as scratch:
        build_plugin(home, Path(scratch, "plugin.zip"))
        shutil.unpack_archive(Path(scratch, "plugin.zip"), scratch)
        java = [home / "../../lib/jvm/bin/java", "-XX:+UseG1GC", "-cp", f"{home}/lib/*:{scratch}/dssm-rerank.jar"]
        command = [*java, Path(__file__).with_name("Encode.java"), bench.model()]
        return json.loads(subprocess.check_output(list(map(str, command)), input=json.dumps(inputs).encode()))


def _help(_: object) -> None:
    subprocess.run([Path(sys.executable).with_name("dssm"), "--help"], check=True, capture_output=True)
