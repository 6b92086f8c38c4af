from dssm_reranker.evaluation.baselines import by_signals

BM25 = [["a", "b", "c", "d"]]
POPULAR_FIRST = [["d", "c", "b", "a"]]


def variants(clicked, *, adding=False):
    return {"".join(ranking) for [ranking] in by_signals([clicked], [BM25, POPULAR_FIRST], adding=adding)}


def test_signals_boosting_may_leave_an_unseen_query_to_bm25():
    assert variants({}) == {"abcd", "dcba"}


def test_signals_boosting_is_tried_with_and_without_stray_clicks():
    assert variants({"b": 0.9, "c": 0.1}) == {"bcad", "bacd", "bcda", "bdca"}


def test_signals_boosting_adds_what_bm25_missed_only_under_expansion():
    assert variants({"x": 0.9}) == {"abcd", "dcba"}
    assert variants({"x": 0.9}, adding=True) == {"xabcd", "xdcba"}
