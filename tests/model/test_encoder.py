import gc
import json
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch

from dssm_encoder import Bundle, Encoder
from dssm_encoder.formats.bundle import check_destination
from dssm_encoder.formats.known import Known
from dssm_encoder.formats.manifest import model_id
from dssm_encoder.text.alphabet import current_alphabet
from dssm_encoder.training.distributed import joined
from support import CATALOGUE, FIELDS, FORMAT_1, FORMAT_1_COSINE, FORMAT_1_DOCUMENT, FORMAT_2, refused


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café", "CAFE\u0301"),
        ("ISPARTA İzmir", "ısparta izmir"),
        ("Straße", "STRASSE"),
        ("ＡＢＣ１２", "abc12"),
        ("men's t-shirt", "mens T shirt"),
        ("東京", "東 京"),
        ("👍🏽mug", "👍 mug"),
        ("١٢٣", "123"),
    ],
)
def test_spellings_that_people_mix_give_the_same_words(one, other):
    assert current_alphabet().words(one) == current_alphabet().words(other) != []


@pytest.mark.parametrize(("one", "other"), [("काम", "कम"), ("ดี", "ดู"), ("か", "が"), ("👍", "👎")])
def test_marks_that_change_a_word_are_kept(one, other):
    assert current_alphabet().words(one) != current_alphabet().words(other)


@pytest.mark.parametrize("architecture", ["bag", "dssm", "cdssm", "lstm"])
def test_a_model_learns_a_synonym(make_model, architecture):
    encoder = Encoder(make_model(architecture)[0].path)
    sources = [source for source in CATALOGUE.values() if "blue" in source["title"]]
    cosines = encoder.encode_documents(sources) @ encoder.encode_queries(["blue cup"])[0]
    assert all("mug" in sources[best]["title"] for best in np.argsort(-cosines)[:6])


def test_an_encoder_is_freed_as_soon_as_it_is_dropped(model):
    encoder = Encoder(model.path)
    encoder.encode_search("blue cup")
    reference = weakref.ref(encoder)
    gc.disable()
    try:
        del encoder
        assert reference() is None
    finally:
        gc.enable()


def test_one_seed_gives_one_model(make_model, model):
    assert make_model.__wrapped__()[0].manifest.id == model.manifest.id != make_model(seed=5)[0].manifest.id


def test_the_weight_changes_a_models_id_and_not_its_vector_field(make_model, model):
    heavier = make_model(weight=3.0)[0].manifest
    assert (heavier.id != model.manifest.id, heavier.vector_field) == (True, model.manifest.vector_field)
    assert make_model(fields=FIELDS[::-1])[0].manifest.vector_field != model.manifest.vector_field


@pytest.mark.parametrize("architecture", ["bag", "cdssm", "lstm"])
def test_a_text_has_one_vector_alone_and_in_a_batch(make_model, architecture):
    encoder = Encoder(make_model(architecture)[0].path)
    documents = [*list(CATALOGUE.values())[:20], {}, "just a title", {"description": "word " * 300}]
    alone = np.concatenate([encoder.encode_documents([document]) for document in documents])
    np.testing.assert_allclose(encoder.encode_documents(documents), alone, atol=1e-5)
    assert np.array_equal(alone[-2], encoder.encode_documents([{"title": "just a title"}])[0])


def test_one_string_is_not_read_as_a_list_of_letters(model):
    with refused("Give a list"):
        Encoder(model.path).encode_queries("blue mug")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_where_there_is_none_is_an_error(model):
    with refused("CUDA"):
        Encoder(model.path, device="cuda")
    with refused("finds no GPU"), joined("cuda"):
        pass


def test_a_bundle_of_format_1_gives_the_cosine_that_it_always_gave():
    encoder = Encoder(FORMAT_1)
    [[cosine]] = encoder.encode_queries(["blue cup"]) @ encoder.encode_documents([FORMAT_1_DOCUMENT]).T
    assert (encoder.manifest.format, cosine) == (1, pytest.approx(FORMAT_1_COSINE, abs=1e-5))


def test_serving_does_not_import_torch(model):
    program = f"import sys, dssm_encoder; dssm_encoder.Encoder({str(model.path)!r}).encode_queries(['mug'])"
    subprocess.run([sys.executable, "-c", f"{program}; assert 'torch' not in sys.modules"], check=True)


def edit_manifest(path, change, *, honest=True):
    manifest = json.loads((path / "manifest.json").read_text())
    change(manifest)
    (path / "manifest.json").write_text(json.dumps(manifest | ({"id": model_id(manifest)} if honest else {})))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: (path / "weights.bin").write_bytes(b"x"), "weights.bin is missing, or differs"),
        (lambda path: (path / "query.onnx").unlink(), "query.onnx is missing"),
        (lambda path: (path / "manifest.json").write_text("{"), "not a JSON object"),
        (lambda path: (path / "manifest.json").unlink(), "is not a model"),
        (lambda path: edit_manifest(path, lambda m: m.update(weight=5), honest=False), "was edited"),
        (lambda path: edit_manifest(path, lambda m: m.update(format=99)), "Upgrade"),
        (lambda path: edit_manifest(path, lambda m: m["files"]["weights.bin"].update(size=2**40)), "the limit is"),
        (
            lambda path: edit_manifest(path, lambda m: m["towers"]["query"]["table"].update(shape=[2**30, 9])),
            "past the",
        ),
    ],
)
def test_a_damaged_bundle_is_refused(model, tmp_path, damage, message):
    damage(shutil.copytree(model.path, tmp_path / "copy"))
    with refused(message):
        Bundle.open(tmp_path / "copy")


def test_a_model_never_overwrites_other_files(model, tmp_path):
    check_destination(model.path)
    (tmp_path / "notes.txt").touch()
    for out in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt/model"):
        with refused("--out"):
            check_destination(out)


def test_a_bundle_of_format_2_gives_the_cosine_that_it_was_released_with():
    encoder = Encoder(FORMAT_2)
    [[cosine]] = encoder.encode_queries(["blue cup"]) @ encoder.encode_documents([FORMAT_1_DOCUMENT]).T
    assert (encoder.manifest.format, cosine) == (2, pytest.approx(0.6211737, abs=1e-5))
    assert Bundle.open(FORMAT_2).read_known().to_bytes() == Known().plus(["p9"]).to_bytes()


@pytest.mark.parametrize(
    ("manifest", "cause"), [("[" * 100_000, "nested too deeply"), (" " * 5_000_000, "over the limit")], ids="dh"
)
def test_a_manifest_that_is_too_deep_or_too_large_is_refused(tmp_path, manifest, cause):
    (tmp_path / "manifest.json").write_text(manifest)
    with refused(cause):
        Bundle.open(tmp_path)
