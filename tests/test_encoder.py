import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from dssm_encoder import Bundle, DssmError, Encoder
from dssm_encoder.alphabet import current_alphabet
from dssm_encoder.bundle import check_destination
from dssm_encoder.example import Example
from dssm_encoder.manifest import model_id
from dssm_encoder.training import loss
from dssm_encoder.training.bags import Bags
from dssm_encoder.training.trainer import PATIENCE, Trainer
from dssm_encoder.word_hashing import Featuriser, WordHashing
from support import CATALOGUE, FIELDS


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


def test_pooling_has_the_gradient_of_a_dense_product():
    bags = Bags.of(
        [["blue mug mug", ""], ["red", "hat"]], 2, WordHashing(Featuriser(rows=50, words=True), current_alphabet())
    )
    table = torch.randn(50, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    dense = torch.from_numpy(bags.counts.toarray()) @ table
    expected, found = (torch.autograd.grad(sums.sin().sum(), table)[0] for sums in (dense, bags.pool(table)))
    torch.testing.assert_close(found, expected)


def test_the_loss_is_the_softmax_of_each_positive_among_worse_documents():
    example = Example("q", grades={0: 2, 1: 1}, bm25={0: 2.0, 1: 8.0, 2: 4.0})
    contest = loss.Contest.draw([example], np.random.default_rng(0))
    cosines = torch.tensor([[0.3, 0.5, -0.2]])
    logits = loss.GAMMA * cosines[0] + loss.BM25_POWER * torch.tensor([2.0, 8.0, 4.0]).log()
    expected = [-torch.log_softmax(logits[positive:], 0)[0] for positive in contest.positives[0]]
    torch.testing.assert_close(contest.softmax_loss(cosines), torch.stack(expected).mean())


def test_among_click_rates_near_grades_are_not_rivals_and_a_low_one_counts_for_less():
    examples = [Example("q", {0: 3, 1: 2}, {0: 1.0, 1: 1.0, 2: 1.0}, noisy=True)] * 8
    contest = loss.Contest.draw(examples, np.random.default_rng(0))
    assert (contest.rivals == [False, False, True]).all()
    high, low = (contest.weights[contest.positives == column].mean() for column in (0, 1))
    assert high / low == pytest.approx(3 / 2)


@pytest.mark.parametrize("name", ["model", "other_model"])
def test_a_model_learns_a_synonym(name, request):
    encoder = Encoder(request.getfixturevalue(name).path)
    sources = [source for source in CATALOGUE.values() if "blue" in source["title"]]
    cosines = encoder.encode_documents(sources) @ encoder.encode_queries(["blue cup"])[0]
    assert all("mug" in sources[best]["title"] for best in np.argsort(-cosines)[:6])


def test_one_seed_gives_one_model(make_model, model):
    assert make_model()[0].manifest.id == model.manifest.id != make_model(seed=5)[0].manifest.id


def test_the_weight_changes_a_models_id_and_not_its_vector_field(make_model, model):
    heavier = make_model(weight=3.0)[0].manifest
    assert (heavier.id != model.manifest.id, heavier.vector_field) == (True, model.manifest.vector_field)
    assert make_model(fields=FIELDS[::-1])[0].manifest.vector_field != model.manifest.vector_field


def test_training_stops_early_and_keeps_its_best_epoch():
    trainer = Trainer("bag", [["mug"], ["hat"]])
    scores, seen = iter([0.1, 0.3, *[0.2] * PATIENCE]), []

    def dev_score():
        seen.append(trainer.encode(["cup"])[0])
        return next(scores)

    assert trainer.fit([Example("cup", {0: 1}, {1: 1.0})], dev_score, epochs=50) == 2
    assert np.array_equal(trainer.encode(["cup"])[0], seen[1])
    assert not np.array_equal(seen[1], seen[-1])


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
    with pytest.raises(DssmError, match=message):
        Bundle.open(tmp_path / "copy")


def test_a_model_never_overwrites_other_files(model, tmp_path):
    check_destination(model.path)
    (tmp_path / "notes.txt").touch()
    for out in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt/model"):
        with pytest.raises(DssmError, match="--out"):
            check_destination(out)
