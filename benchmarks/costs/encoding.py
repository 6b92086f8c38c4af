"""Encoding against transformers, each on one thread; the heap that a model takes; and the time of `dssm --help`."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

from costs.bench import Bench, heading, row
from cross_encoder import load_cross_encoder
from dssm_encoder import Encoder
from dssm_plugin import build_plugin
from dssm_plugin.node import install_opensearch

MINILM = "Xenova/all-MiniLM-L6-v2"
_BATCH = 16


def measure(bench: Bench) -> None:
    encoder, (warming, queries) = Encoder(bench.model()), bench.queries
    sources = list(bench.documents(len(bench.originals) + 5000))
    warm_sources, sources = sources[:-5000], sources[-5000:]
    texts = [" ".join(encoder.texts_of(source)) for source in sources[:320]]

    minilm, batches = _transformer(MINILM), _batches(texts)
    theirs = _each(lambda words: minilm([words]), queries[:500], warming[:50]), _per_text(minilm, batches)
    encoder.encode_documents(warm_sources)
    ours = (
        _each(lambda words: encoder.encode_queries([words]), queries, warming),
        _per_text(encoder.encode_documents, [sources]),
    )
    java = _in_java(bench, {"queries": [warming, queries], "documents": [warm_sources, sources]})

    heading("encoder", "one query", "as fast as MiniLM, times", "a document", "as fast as MiniLM, times")
    for name, seconds in {"MiniLM": theirs, "the plugin": (java["query"], java["document"]), "Python": ours}.items():
        row(
            name,
            *(
                cell
                for one, slow in zip(seconds, theirs, strict=True)
                for cell in (f"{1e6 * one:,.1f} µs", f"{slow / one:,.0f}")
            ),
        )

    heading("other", "figure")
    row("heap for a loaded model", f"{java['heap'] / 1e6:.1f} MB")
    row("`dssm --help`", f"{_each(_help, range(11), [0]):.2f} s")
    score, window = load_cross_encoder(), sorted(texts[:100], key=len)
    taken = _each(lambda words: score(words, window), queries[:5], warming[:1])
    row("a cross-encoder over 100 hits, in PyTorch, on every core", f"{1000 * taken:,.0f} ms")


def _transformer(name: str) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"), options)
    tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    inputs = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def run(texts: Sequence[str]) -> Any:
        encoded = tokenizer.encode_batch(texts)
        return session.run(None, {key: np.array([getattr(e, part) for e in encoded]) for key, part in inputs.items()})

    return run


def _batches(texts: Sequence[str]) -> list[list[str]]:
    """Of like length, so that a transformer wastes little on padding."""
    ordered = sorted(texts, key=len)
    return [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]


def _each(work: Callable[[Any], object], items: Sequence[Any], warming: Sequence[Any]) -> float:
    """The median, in seconds."""
    times = []
    for item in (*warming, *items):
        start = time.perf_counter()
        work(item)
        times.append(time.perf_counter() - start)
    return median(times[len(warming) :])


def _per_text(work: Callable[[Any], object], batches: Sequence[Sequence[Any]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        work(batch)
    return (time.perf_counter() - start) / sum(map(len, batches))


def _in_java(bench: Bench, inputs: object) -> Any:
    home = install_opensearch()
    with tempfile.TemporaryDirectory() as scratch:
        build_plugin(home, Path(scratch, "plugin.zip"))
        shutil.unpack_archive(Path(scratch, "plugin.zip"), scratch)
        java = [home / "../../lib/jvm/bin/java", "-XX:+UseG1GC", "-cp", f"{home}/lib/*:{scratch}/dssm-rerank.jar"]
        command = [*java, Path(__file__).with_name("Encode.java"), bench.model()]
        return json.loads(subprocess.check_output(list(map(str, command)), input=json.dumps(inputs).encode()))


def _help(_: object) -> None:
    subprocess.run([Path(sys.executable).with_name("dssm"), "--help"], check=True, capture_output=True)
