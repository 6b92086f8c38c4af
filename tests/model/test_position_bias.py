"""The position bias that is estimated from a generated log, against the one that its users were given."""

import numpy as np
import pytest

from dssm_reranker.clicks.judging import judge_clicks
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.data.judgments import JudgedQuery
from dssm_reranker.demo.simulation import Users, replayed


@pytest.mark.parametrize("propensities", [[rank**-0.4 for rank in range(1, 11)], [0.7**rank for rank in range(10)]])
def test_position_bias_is_estimated_where_results_move(tmp_path, propensities):
    rng = np.random.default_rng(0)
    ids = [str(number) for number in range(10)]
    # Better results rank higher, so the raw click rate falls faster than attention does.
    queries = [JudgedQuery(str(n), f"q{n}", dict(zip(ids, -np.sort(-rng.random(10)), strict=True))) for n in range(200)]
    engine = replayed(queries, [ids] * 200, 1.5)
    log = Users(20_000, 30_000, propensities).write_log(tmp_path / "log.csv", queries, engine)
    bias = judge_clicks(None, Logs([log]), tmp_path / "out.tsv").bias
    assert bias.estimated
    assert bias.propensities[:6] == pytest.approx(propensities[:6], rel=0.15)
