"""What a refresh makes of logs that are broken, short or merely changed, as searches and `status` see it."""

import shutil
from datetime import UTC, timedelta

import pytest

import weeks as faults
from learners import settle
from support import refused
from weeks import START, TEXTS, Weeks

pytestmark = pytest.mark.any_engine


@pytest.fixture
def weeks(shop, click_model, tmp_path):
    return Weeks(shop, tmp_path).serve(click_model)


def test_a_broken_week_freezes_the_clicks_until_a_sound_one_comes_and_no_rebuild_learns_it(weeks):
    before = weeks.served()
    for fault, reason in (
        (faults.no_clicks, "have no click"),
        (faults.neighbouring_tile, "may be logging the wrong results"),
    ):
        result = weeks.write(3, fault(weeks.searches(3))).retrain()
        assert (result.refused, reason in result.reason) == (True, True), result.reason
        assert reason in weeks.index.status().problems[0]
    assert weeks.served() == before

    healed = weeks.write(4).retrain()
    assert (healed.promoted, weeks.first_hits(), weeks.index.status().problems) == (True, weeks.wanted, [])
    shutil.rmtree(weeks.folder / ".dssm")
    sound = [rows for week in (1, 2, 4, 5) for rows in weeks.searches(week)]
    assert weeks.write(5).retrain().clicks == pytest.approx(sum(row[-1] for rows in sound for row in rows), rel=0.01)


def test_a_burst_of_bots_is_a_note_and_the_rest_of_its_week_is_learnt(weeks):
    weeks.wanted[TEXTS[1]] = weeks.pages[TEXTS[1]][0]
    result = weeks.write(3, faults.flood(weeks.searches(3))).retrain()
    assert (result.promoted, weeks.first_hits()) == (True, weeks.wanted)
    assert {(burst.query, burst.key) for burst in result.bursts} == {(TEXTS[0], weeks.pages[TEXTS[0]][-1])}
    status = weeks.index.status()
    assert (status.problems, "look like bots" in status.notes[-1]) == ([], True)


def test_a_malformed_log_shows_in_the_status_until_it_is_mended(weeks):
    searches = list(weeks.searches(3))
    with refused("Row 21,001 of .*week-3.csv"):
        weeks.write(3, [*searches, [["yesterday", *searches[0][0][1:]]]]).retrain()
    assert "'yesterday'" in weeks.index.status().problems[0]
    assert (weeks.write(3).retrain().promoted, weeks.index.status().problems) == (True, [])


def test_what_is_forced_in_is_judged_on_clicks_that_it_has_not_learnt(weeks):
    """Its first days are broken. Had it learnt the sound ones after them, it would pass."""
    before, searches = weeks.served(), list(weeks.searches(3))
    result = weeks.write(3, faults.neighbouring_tile(searches[:900]) + searches[900:]).retrain(force=True)
    assert (result.refused, weeks.served()) == (True, before), result.latest


def test_a_real_change_that_is_forced_in_once_is_the_usual_from_then_on(weeks):
    weeks.wanted = {text: page[6] for text, page in weeks.pages.items()}
    assert weeks.write(3).retrain().refused
    forced = weeks.retrain(force=True)
    assert (forced.promoted, forced.latest.candidate > forced.latest.serving) == (True, True)
    assert weeks.write(4).retrain().left_out == {}
    shutil.rmtree(weeks.folder / ".dssm")
    assert weeks.write(5).retrain().left_out == {}
    assert (weeks.first_hits(), weeks.index.status().problems) == (weeks.wanted, [])


def test_old_logs_may_go_while_the_state_lasts_and_a_rebuild_from_too_few_is_refused(weeks):
    def keep_only(week, searches=None):
        for log in weeks.folder.glob("logs/*"):
            log.unlink()
        return weeks.write(week, searches)

    assert keep_only(3, list(weeks.searches(3))[:300]).retrain().promoted
    shutil.rmtree(weeks.folder / ".dssm")
    assert "The logs run only from 2026-03-16" in weeks.retrain().reason
    assert "The logs end at 2026-03-08" in keep_only(1).retrain().reason
    assert weeks.retrain(force=True).promoted


def test_wrong_clocks_and_searches_with_no_time_neither_age_the_clicks_nor_hide_new_ones(weeks):
    searches = list(weeks.searches(3))
    for rows in searches[::50]:
        for row in rows:
            row[0] = row[0].replace("2026", "2126")
    untimed = [[["", *row[1:]] for row in rows] for rows in faults.neighbouring_tile(weeks.searches(9, 1000))]
    result = weeks.write(3, searches + untimed).retrain()
    assert str(result.log) == "2026-03-02 to 2026-03-22"
    assert result.clicks == sum(row[-1] for rows in searches for row in rows)
    assert (weeks.write(4).retrain().promoted, weeks.first_hits()) == (True, weeks.wanted)


def test_a_log_with_no_times_and_no_clients_is_checked_file_by_file(shop, click_model, tmp_path):
    weeks = Weeks(shop, tmp_path)
    shop.deploy(click_model).enable()

    def after(week, searches):
        weeks.write(week, [[["", "", *row[2:]] for row in rows] for rows in searches])
        settle(tmp_path / f"logs/week-{week}.csv", START.replace(tzinfo=UTC) + timedelta(weeks=week))
        return weeks.retrain()

    assert [after(week, weeks.searches(week)).promoted for week in (1, 2, 3)] == [True] * 3
    assert "wrong results" in after(4, faults.neighbouring_tile(weeks.searches(4))).reason
    assert (after(5, weeks.searches(5)).promoted, weeks.first_hits()) == (True, weeks.wanted)


def test_its_own_order_in_the_clicks_does_not_keep_a_better_result_down(weeks):
    """Users are shown what serves. Most come to want its fifth result, though the first still gets more clicks."""
    text = TEXTS[0]
    for week in (3, 4, 5):
        weeks.pages = weeks.served()
        if week == 3:
            old, new = weeks.wanted[text], weeks.pages[text][4]
        for_the_old = list(weeks.searches(week))
        weeks.wanted[text] = new
        for_the_new = list(weeks.searches(week))
        weeks.wanted[text] = old
        searches = [pair[number % 10 < 7] for number, pair in enumerate(zip(for_the_old, for_the_new, strict=True))]
        clicked = [row[5] for rows in searches for row in rows if row[3] == text and row[6]]
        assert week > 3 or clicked.count(old) > clicked.count(new)
        assert weeks.write(week, searches).retrain().promoted
    assert weeks.first_hits()[text] == new
