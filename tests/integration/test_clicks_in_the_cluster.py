"""Click logs that are read from a node, and joined to its index."""

from dssm_reranker.data.judgments import read_judgments
from dssm_reranker.demo.dataset import index_documents
from support import dssm
from ubi_records import event, query


def test_ubi_is_read_from_the_cluster_and_joined_to_the_index(live, node, tmp_path):
    queries = [query(str(n), f"mug {n}", [f"sku{n:03}", "gone"]) for n in range(12)]
    events = [event(str(n), "click", f"sku{n:03}", 1) for n in range(12)]
    for index, records in (("ubi_queries", queries), ("ubi_events", events)):
        index_documents(live.cluster, index, ((str(n), record) for n, record in enumerate(records)))
    call = ("clicks", "--ubi", "--index", "live", "--url", node.url, "--out", tmp_path / "out.tsv")
    assert "Only 0 of the 13 document ids in the log" in dssm(*call).stderr
    assert "Joined   12 of 13" in dssm(*call, "--id-field", "sku").stdout
    assert read_judgments(tmp_path / "out.tsv")[0].grades == {"sku000": 3}
