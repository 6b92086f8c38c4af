"""What a click counts for in the table, by who made it and when."""

import functools

import pytest

from dssm_encoder.clicks.hashes import query_hash
from dssm_encoder.clicks.table import ClickTable, Keying
from dssm_encoder.text.alphabet import current_alphabet
from dssm_encoder.text.signature import query_probes
from dssm_reranker.retraining.deltas import next_version
from learners import Reader, Traffic, append, as_csv, clicked, search, without_a_node


@pytest.fixture
def reader(tmp_path, monkeypatch):
    without_a_node(monkeypatch)
    (tmp_path / "logs").mkdir()
    append(tmp_path / "logs/clicks.csv", as_csv([]))
    return Reader(tmp_path / "logs")


def learn(reader, *searches):
    append(reader.folder / "clicks.csv", as_csv(searches, header=False))
    return reader.learn()


def crowd(hours, count, text, key):
    return [search(hours + number / 1000, f"{key}-{hours}-{number}", text, key) for number in range(count)]


def again_and_again(hours, text, key):
    return [search(hours + number / 60, "mallory", text, key) for number in range(40)]


def test_one_client_cannot_displace_what_several_chose_or_add_a_result_to_a_busy_query(reader):
    learn(reader, *crowd(0, 3, "mug", "p1"), *crowd(0, 1, "mug", "p2"), *crowd(0, 20, "lamp", "p3"))
    for hours in (48, 49):
        learn(
            reader,
            *again_and_again(hours, "mug", "p2"),
            *again_and_again(hours, "lamp", "p4"),
            *crowd(hours, 6, "rug", "p5"),
        )
    assert reader.clients().items() >= {("mug", "p2"): 2, ("lamp", "p4"): 1}.items()
    assert (reader.ranking("mug"), reader.ranking("lamp")) == (["p1", "p2"], ["p3"])


def test_a_client_who_repeats_a_click_counts_as_one_who_made_only_the_last(reader):
    others = [*crowd(0, 4, "mug", "p1"), *crowd(0, 4, "mug", "p2")]
    learn(reader, *others, *again_and_again(1, "mug", "p1"))
    learn(reader, *again_and_again(2, "mug", "p1"), search(2 + 39 / 60, "ann", "mug", "p2"), *crowd(3, 5, "rug", "p5"))
    signals = clicked(reader.table(), "mug")
    assert signals["p1"] == pytest.approx(signals["p2"], rel=0.02)


def test_a_lone_click_counts_for_a_rare_query_whose_words_are_lent_to_no_other(reader):
    learn(reader, search(0, "ann", "ann smith 555 0199", "p1"), *crowd(0, 2, "coffee mug", "p2"))
    table, alphabet = reader.table(), current_alphabet()

    def borrowed(text):
        return list(table.borrowed(query_hash(text, alphabet), query_probes(alphabet.words(text)), None))

    assert reader.ranking("ann smith 555 0199") == ["p1"]
    assert (borrowed("ann smith 555 019"), borrowed("coffee mu")) == ([], ["p2"])


def test_a_burst_that_gets_past_the_checks_is_forgotten_within_days(reader):
    def usual(first_day, days):
        return [one for day in range(first_day, first_day + days) for one in crowd(24 * day + 12, 8, "mug", "p1")]

    learn(reader, *usual(0, 14))
    learn(reader, *crowd(14 * 24, 300, "mug", "p-new"))
    assert reader.ranking("mug")[0] == "p-new"
    learn(reader, *usual(14, 6))
    assert reader.ranking("mug")[0] == "p1"


def test_a_base_and_its_deltas_rank_as_a_new_base_does(reader):
    traffic, parts, version = Traffic(queries=600, an_hour=40), {}, None
    for first_hour, hours in ((0, 200), (200, 1), (201, 5), (206, 2), (230, 1)):
        learn(reader, *traffic.searches(first_hour, hours))
        version, part = reader.ask(
            functools.partial(next_version, ledger=reader.ledger, keying=Keying(), serving=version)
        )
        parts[version.parts[-1].id] = part
    assert len(version.parts) > 2
    with_deltas = ClickTable([(parts[one.id], one.scales) for one in version.parts], speeds=version.speeds)
    new_base = reader.table()
    for text in traffic.texts:
        assert clicked(with_deltas, text) == pytest.approx(clicked(new_base, text), abs=0.02)
