"""Each example, on a tiny generated input whose answers can be learnt, and can't be told from the spelling."""

import gzip
import io
import itertools
import json
import random
import re
import runpy
import string
import sys
import zipfile

import pytest
import torch
from PIL import Image
from transformers import ResNetConfig, ResNetModel

from support import ROOT

SIZES = {"train": 300, "dev": 40, "test": 60}


@pytest.fixture
def generator():
    return random.Random(0)


@pytest.fixture
def new_words(generator):
    return lambda count: ["".join(generator.choices(string.ascii_lowercase, k=6)) for _ in range(count)]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return lambda name, **options: runpy.run_path(str(ROOT / "examples" / f"{name}.py"), **options)


@pytest.fixture
def run(example, tmp_path, monkeypatch, capsys):
    """Runs an example on the test's folder. Gives each table that it prints, as the score of each system."""

    def run(name, *options):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *options])
        example(name, run_name="__main__")
        blocks = capsys.readouterr().out.split("\n\n")
        tables = [re.findall(r"^  (.+?)  +(\d+\.\d+)$", block, re.MULTILINE) for block in blocks]
        return [{system: float(score) for system, score in table} for table in tables if table]

    return run


def write_split(folder, split, header, rows):
    with gzip.open(folder / f"{split}.tsv.gz", "wt") as file:
        file.writelines("\t".join(row) + "\n" for row in [header.split(), *rows])


def write_splits(folder, header, make_row):
    for split, size in SIZES.items():
        write_split(folder, split, header, [make_row() for _ in range(size)])


def test_every_system_learns_intents(run, tmp_path, generator, new_words):
    cues = {intent: new_words(3) for intent in new_words(6)}
    filler = new_words(20)

    def row():
        intent = generator.choice(list(cues))
        return " ".join([generator.choice(cues[intent]), *generator.sample(filler, 2)]), intent

    write_splits(tmp_path, "text intent", row)
    (tmp_path / "dev.tsv.gz").unlink()
    [accuracy] = run("intents")
    assert len(accuracy) == 4 and min(accuracy.values()) > 0.9


def test_only_a_tagger_with_a_window_learns_slots_that_the_next_word_decides(run, tmp_path, generator, new_words):
    places = new_words(10)

    def row():
        slot = generator.choice(["origin", "destination"])
        return f"fly {generator.choice(places)} city {slot} please", f"O B-{slot} I-{slot} O O"

    write_splits(tmp_path, "text slots", row)
    [f1] = run("slots")
    assert max(f1.pop("Elman, no window"), f1.pop("Jordan, no window")) < 0.75
    assert len(f1) == 4 and min(f1.values()) > 0.95


def test_a_slot_counts_only_with_its_whole_span(example):
    right = [["B-city", "I-city", "O", "B-day", "B-day"]]
    guessed = [["B-city", "O", "O", "I-day", "B-day"]]
    assert example("slots")["span_f1"](right, guessed) == pytest.approx(2 / 3)


def test_questions_learn_their_paths(run, tmp_path, generator, new_words):
    paths = {verb: "/" + "/".join(new_words(2)) for verb in new_words(6)}
    ids = map(str, itertools.count())

    def row():
        verb = generator.choice(list(paths))
        first, last = new_words(2)
        return next(ids), f"what did {first} {last} {verb}?", f"{first}_{last}", paths[verb], "1"

    write_splits(tmp_path, "question_id question topic relation_path answers_reached", row)
    [accuracy] = run("questions")
    assert accuracy["C-DSSM"] > 0.9 > 0.4 > accuracy["the most frequent path"]


def test_distmult_completes_a_graph_and_finds_its_rule(run, tmp_path, generator):
    people = [(f"person{number}", f"town{number % 12}", f"land{number % 4}") for number in range(120)]
    facts = [(f"town{number}", "in", f"land{number % 4}") for number in range(12)]
    facts += [(person, "born", town) for person, town, _ in people]
    citizens = [(person, "citizen", land) for person, _, land in people]
    generator.shuffle(citizens)
    for split, triples in {"train": facts + citizens[20:], "dev": citizens[:5], "test": citizens[5:20]}.items():
        write_split(tmp_path, split, "head relation tail", triples)
    mrr, precision = run("knowledge_graph")
    assert mrr["DistMult"] > mrr["frequency"] + 0.2
    assert precision["rules by DistMult"] == 15 / 20


def test_the_towers_learn_a_language_that_shares_no_spelling(run, tmp_path, generator, new_words):
    dictionary = dict(zip(new_words(40), new_words(40), strict=True))

    def row():
        words = generator.sample(list(dictionary), 6)
        return " ".join(words), " ".join(dictionary[word] for word in words)

    write_splits(tmp_path, "en fr", row)
    accuracy, bleu = run("translation")
    assert accuracy["DSSM"] > 0.8 > 0.3 > accuracy["shared trigrams"]
    assert bleu["with the DSSM, trained for expected BLEU"] > bleu["no reranking"] + 10


def test_images_and_labels_find_each_other(run, tmp_path, generator, new_words):
    colours = dict(zip(new_words(12), itertools.product((0, 128, 255), (0, 255), (0, 255)), strict=True))
    names = (f"{number}.png" for number in itertools.count())
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:

        def row():
            name, label = next(names), generator.choice(list(colours))
            image = io.BytesIO()
            Image.new("RGB", (8, 8), colours[label]).save(image, "PNG")
            archive.writestr(name, image.getvalue())
            return name, label, "", ""

        write_splits(tmp_path, "image label tags category", row)
    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=16, hidden_sizes=[32], depths=[1])).save_pretrained(tmp_path / "cnn")
    of_images, of_labels = run("images", "--cnn", str(tmp_path / "cnn"))
    assert min(of_images["multimodal DSSM"], of_labels["multimodal DSSM"]) > 0.6  # Chance gives 10 in 60.


def test_words_are_learnt_from_their_contexts(run, tmp_path, generator, new_words):
    contexts = {word: new_words(5) for word in new_words(20)}
    with gzip.open(tmp_path / "corpus.jsonl.gz", "wt") as file:
        for number in range(1500):
            word = generator.choice(list(contexts))
            near = generator.sample(contexts[word], 4)
            print(json.dumps({"_id": str(number), "text": " ".join([*near[:2], word, *near[2:]])}), file=file)
    [accuracy] = run("words")
    assert accuracy["DSSM"] > 0.9


def test_a_table_with_other_columns_is_refused_with_the_right_ones(run, tmp_path):
    write_split(tmp_path, "train", "query label", [("blue cup", "buy")])
    with pytest.raises(SystemExit, match="must start with a header that has text, intent"):
        run("intents")
