"""A broken tracker's clicks are left out, and a change among real users is not taken for one."""

import random

import pytest

import weeks as faults
from dssm_encoder.formats.manifest import Period
from learners import Reader, Traffic, append, as_csv, clients_of, search, without_a_node

WEEK = 7 * 24
BROKEN = [
    (faults.neighbouring_tile, "may be logging the wrong results"),
    (faults.shuffled_clicks, "may be logging the wrong results"),
    (faults.other_ids, "Only 0% of the clicks are on documents that the index has"),
]


class Site(Reader):
    def __init__(self, folder):
        super().__init__(folder)
        self.traffic = Traffic()
        self.sound = []

    def write(self, name, searches):
        (self.folder / f"{name}.csv").write_bytes(as_csv(searches))
        return self

    def write_sound(self, first_hour, hours):
        searches = self.traffic.searches(first_hour, hours)
        self.sound += searches
        return self.write(first_hour, searches)

    def error(self):
        """How far its counts are from those of the sound searches, as a share of them."""
        found, right = self.clients(), clients_of(self.sound)
        return sum(abs(found.get(pair, 0) - right.get(pair, 0)) for pair in found | right) / sum(right.values())


@pytest.fixture
def new_site(tmp_path, monkeypatch):
    without_a_node(monkeypatch)
    (tmp_path / "logs").mkdir()
    return Site(tmp_path / "logs")


@pytest.fixture
def site(new_site):
    """It has learnt a sound week."""
    assert not new_site.write_sound(0, WEEK).learn().left_out
    return new_site


def bots(first_hour, count, text, key, hours=1):
    return [
        search(first_hour + hours * number / count, f"bot-{first_hour}-{number}", text, key) for number in range(count)
    ]


def bots_all_over(searches):
    """Five times as many as there are people."""
    draws = random.Random(0)
    copies = [
        [[row[0], f"bot-{row[2]}-{n}", f"{row[2]}-{n}", *row[3:]] for row in rows]
        for rows in searches
        for n in range(5)
    ]
    return searches + [faults.with_clicks(rows, draws.sample([1, 0, 0, 0, 0], 5)) for rows in copies]


@pytest.mark.parametrize(("fault", "reason"), [*BROKEN, (bots_all_over, "bots may be clicking")])
def test_a_broken_file_is_left_out_until_it_is_mended(site, fault, reason):
    site.write(WEEK, fault(site.traffic.searches(WEEK, 72))).learn()
    assert reason in site.ledger.flaw
    assert site.error() < 0.01
    site.write_sound(WEEK, 72).learn()
    assert (site.ledger.flaw, site.ledger.left_out, site.error()) == (None, [], pytest.approx(0, abs=0.01))


@pytest.mark.parametrize(("fault", "reason"), BROKEN)
def test_hour_by_hour_a_broken_tracker_freezes_the_clicks_and_they_thaw_by_themselves(site, fault, reason):
    log, flaws = site.folder / "0.csv", []
    for hour in range(WEEK, WEEK + 8, 2):
        searches = site.traffic.searches(hour, 2)
        is_broken = hour < WEEK + 4
        site.sound += [] if is_broken else searches
        append(log, as_csv(fault(searches) if is_broken else searches, header=False))
        site.learn()
        flaws.append(site.ledger.flaw)
    assert (reason in flaws[1], flaws[-1]) == (True, None)
    assert site.error() < 0.015
    assert site.anew(left_out=site.ledger.left_out).ledger.clicks == pytest.approx(site.ledger.clicks, rel=0.015)


def test_lines_of_a_broken_time_that_are_read_again_stay_out_and_freeze_nothing(site):
    site.write("new", faults.neighbouring_tile(site.traffic.searches(WEEK, 24))).learn()
    for hour, hours in ((WEEK + 24, 12), (WEEK + 36, 1)):
        site.sound += site.traffic.searches(hour, hours)
        append(site.folder / "new.csv", as_csv(site.traffic.searches(hour, hours), header=False))
        left_out = site.learn().left_out
    assert (site.ledger.flaw, left_out) == (None, {})
    assert site.error() < 0.01


def test_a_late_file_is_screened_though_its_hours_have_been(site):
    late = [[[row[0], f"app-{row[1]}", f"app-{row[2]}", *row[3:]] for row in rows] for rows in site.sound[-2000:-500]]
    assert site.write("app", faults.neighbouring_tile(late)).learn().left_out
    assert site.error() < 0.01
    site.write_sound(WEEK, 6).learn()
    assert (site.ledger.flaw, site.error()) == (None, pytest.approx(0, abs=0.01))


def test_searches_that_get_no_click_for_a_day_are_noticed_however_small_the_batches(site):
    flaws = []
    for hour in (0, 12, 24, 36):
        site.write(WEEK + hour, faults.no_clicks(site.traffic.searches(WEEK + hour))).learn()
        flaws.append(site.ledger.flaw)
    assert flaws[:3] == [None] * 3
    assert "The 120 searches since 2026-03-08 23:58 have no click" in flaws[3]
    site.write_sound(WEEK + 37, 1).learn()
    assert site.ledger.flaw is None


def test_a_broken_stretch_of_a_first_log_is_left_out_and_a_broken_end_is_a_flaw(new_site):
    site = new_site.write("first", faults.neighbouring_tile(new_site.traffic.searches(0, 48)))
    assert site.write_sound(48, WEEK).learn().left_out
    assert (site.ledger.flaw, site.error()) == (None, pytest.approx(0, abs=0.01))
    site.write("last", faults.shuffled_clicks(site.traffic.searches(48 + WEEK, 24)))
    assert "wrong results" in site.anew().ledger.flaw


def test_a_first_log_in_which_every_click_names_the_neighbouring_tile_is_caught(new_site):
    assert new_site.write(0, faults.neighbouring_tile(new_site.traffic.searches(0, 72))).learn().clicks == 0
    assert "neighbouring result" in new_site.ledger.flaw


def test_a_rebuild_in_a_long_outage_does_not_take_the_broken_days_for_the_usual(site):
    site.write(WEEK, faults.neighbouring_tile(site.traffic.searches(WEEK, 2 * WEEK))).learn()
    rebuilt = site.anew(left_out=site.ledger.left_out)
    assert rebuilt.ledger.flaw
    assert rebuilt.ledger.clicks == pytest.approx(site.ledger.clicks, rel=0.01)


def test_a_real_change_that_is_forced_in_once_stays_accepted(site):
    site.traffic.wanted = {text: page[4] for text, page in site.traffic.pages.items()}
    site.write_sound(WEEK, 48).learn()
    [frozen] = site.ledger.left_out
    site.learn(force=True)
    site.accepted = Period(first=frozen.first, last=site.ledger.log.last)
    for day in (9, 10):
        assert not site.write_sound(24 * day, 24).learn().left_out
    assert (site.error(), site.anew().ledger.flaw) == (0, None)


def test_quiet_hours_are_no_fault(site):
    site.traffic.an_hour = 1
    for hour, hours in ((WEEK, 1), (WEEK + 9, 60)):
        assert not site.write_sound(hour, hours).learn().left_out
    assert (site.ledger.flaw, site.error()) == (None, 0)


def test_a_launch_leads_within_hours_though_it_triples_the_traffic_with_strangers(site):
    text = site.traffic.texts[0]
    for hour in (WEEK, WEEK + 1):
        fans = bots(hour, 60, text, "p-new")
        site.sound += fans
        learnt = site.write(f"fans-{hour}", fans).write_sound(hour, 1).learn()
        assert (learnt.left_out, learnt.bursts) == ({}, [])
    assert (site.ranking(text)[0], site.error()) == ("p-new", 0)


def test_a_result_that_draws_33_more_clients_a_day_is_learnt_where_few_clients_return(new_site):
    site, text = new_site, new_site.traffic.texts[0]
    site.traffic.clients = 10**6
    site.write_sound(0, WEEK).learn()
    fans = bots(WEEK, 7 * 33, text, "p4", hours=WEEK)
    site.sound += fans
    learnt = site.write("fans", fans).write_sound(WEEK, WEEK).learn()
    assert (learnt.bursts, site.error(), site.ranking(text)[0]) == ([], 0, "p4")


@pytest.mark.parametrize("batches", [1, 3])
def test_a_burst_is_held_back_alone_even_after_a_row_from_the_future(site, batches):
    text = site.traffic.texts[0]
    site.write("ahead", [search(WEEK + 22, "u1", text, site.traffic.wanted[text])]).learn()
    for hour in range(WEEK, WEEK + batches):
        site.write(f"bots-{hour}", bots(hour, 150 // batches, text, "p4")).write_sound(hour, 1).learn()
    [burst] = site.ledger.bursts
    assert (burst.query, burst.key, str(burst.day), site.ledger.flaw) == (text, "p4", "2026-03-09", None)
    assert site.ranking(text)[0] == site.traffic.wanted[text]
    assert site.error() < 0.001
