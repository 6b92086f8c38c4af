"""A backfill's writes with the plugin. RewriteHandler.java does them, and no document leaves the cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dssm_reranker.backends.plugin.nodes import wait_until_loaded
from dssm_reranker.backends.rewriting import Outcome
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import Page, pages
from dssm_reranker.deployment.record import DeployedModel, Deployment


def outdated(model: DeployedModel) -> Json:
    """The plugin's query for the documents whose stored vector is missing or stale."""
    tower = {"field": model.vector_field, "dimensions": model.dimensions, "source_fields": model.fields}
    return {"dssm_outdated": tower}


@dataclass(frozen=True)
class PluginRewriter:
    cluster: Cluster
    deployment: Deployment
    retired: Sequence[str]
    max_passes: int = 5

    def count(self, indexes: Sequence[Index]) -> int:
        return counting.count(self.cluster, indexes, self._work)

    def pages(self, index: Index) -> Iterator[Page]:
        """Each copy of a shard makes its own vectors, so a replica can lack those that its primary has."""
        for model in self.deployment.ids:
            wait_until_loaded(self.cluster, model)
        for copy in ("_primary_first", "_replica_first") if index.replicas else (None,):
            where = {"preference": copy} if copy else {}
            if counting.count(self.cluster, [index], self._work, terminate_after=1, **where):
                yield from pages(self.cluster, index, copy)
                return

    def rewrite(self, page: Page, batch: int) -> Iterator[Outcome]:
        batch = min(batch, page.index.max_hits)
        while page.after < page.through:
            query = {"bool": {"filter": [page.query, self._work]}}
            route = ("_plugins", "_dssm", "rewrite", page.index.name)
            answer = self.cluster.request("POST", *route, body=query, preference=page.preference, size=batch)
            outcome, items = Outcome(), answer["bulk"]["items"]
            for item in items:
                outcome.add(item["index"])
            yield outcome
            page = replace(page, after=answer["last_seq_no"] if len(items) == batch else page.through)

    @property
    def _work(self) -> Json:
        towers = {model.vector_field: model for model in self.deployment.models}
        clauses = [*map(outdated, towers.values()), *map(counting.has, self.retired)]
        return {"bool": {"should": clauses}} if clauses else {"match_none": {}}
