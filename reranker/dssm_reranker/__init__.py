"""All that talks to a search engine. These names are for applications whose cluster has no plugin."""

from dssm_reranker.serving.client import counts, wrap, wrap_async

__all__ = ["counts", "wrap", "wrap_async"]
