"""A backfill's writes with the plugin. RewriteHandler.java does them, and no document leaves the cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dssm_reranker.backends.plugin.nodes import wait_until_loaded
from dssm_reranker.backends.rewriting import Outcome
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.cluster.pages import Page, pages
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment


def outdated(model: DeployedModel) -> Json:
    """Builds the plugin's query for the documents whose stored vector is missing or stale."""
    tower = {"field": model.vector_field, "dimensions": model.dimensions, "source_fields": model.fields}
    return {"dssm_outdated": tower}


@dataclass(frozen=True)
class PluginRewriter:
    """Implements `Rewriter` by telling the plugin which pages to write back."""

    cluster: Cluster
    deployment: Deployment
    retired: Sequence[str]
    """The vector fields to drop."""
    max_passes: int = 5

    def count(self, indexes: Sequence[Index]) -> int:
        """Counts the documents that need writing."""
        return counting.count(self.cluster, indexes, self._needs_writing)

    def pages(self, index: Index) -> Iterator[Page]:
        """Yields the pages of the first copies of the shards in which any document needs writing.

        Each copy of a shard makes its own vectors, so a replica can lack those that its primary has.
        """
        for model in self.deployment.ids:
            wait_until_loaded(self.cluster, model)
        for copy in self._copies() if index.replicas else (None,):
            where = {"preference": copy} if copy else {}
            if counting.count(self.cluster, [index], self._needs_writing, terminate_after=1, **where):
                yield from pages(self.cluster, index, copy)
                return

    def rewrite(self, page: Page, batch: int) -> Iterator[Outcome]:
        """Has the plugin write the page's documents that need it, at most `batch` at a time."""
        batch = min(batch, page.index.max_hits)
        path = ("_plugins", "_dssm", "rewrite", page.index.name)
        while page.after < page.through:
            query = {"bool": {"filter": [page.query, self._needs_writing]}}
            answer = self.cluster.request("POST", *path, body=query, preference=page.preference, size=batch)
            items = answer["items"]
            outcome = Outcome()
            for item in items:
                outcome.add(item["index"])
            yield outcome
            if len(items) != batch:
                return
            page = replace(page, after=answer["last_seq_no"])

    def _copies(self) -> Sequence[str]:
        """Where a search can't ask for primaries or replicas, it asks for each node's copies in turn."""
        if self.cluster.engine.copies:
            return self.cluster.engine.copies
        nodes = self.cluster.request("GET", "_nodes", "data:true", "plugins", filter_path="nodes.*.name")["nodes"]
        return [f"_prefer_nodes:{id}" for id in nodes]

    @property
    def _needs_writing(self) -> Json:
        """The query for the documents that have an outdated vector, or a retired one."""
        model_by_field = {model.vector_field: model for model in self.deployment.models}
        clauses = [outdated(model) for model in model_by_field.values()]
        clauses += [counting.has(field) for field in self.retired]
        return {"bool": {"should": clauses}} if clauses else {"match_none": {}}
