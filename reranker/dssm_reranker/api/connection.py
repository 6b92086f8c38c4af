"""`connect`, where the API starts, and the calls that are not about one index."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.api.index import SearchIndex
from dssm_reranker.api.options import (
    File,
    Files,
    LogOptions,
    as_list,
    configured_logs,
    logs_of,
    names_in,
    optional_path,
    template_of,
)
from dssm_reranker.cluster.clients import own_client
from dssm_reranker.cluster.connection import DEFAULT_URL, Cluster
from dssm_reranker.data.time_ranges import time_of
from dssm_reranker.errors import InvalidInput
from dssm_reranker.experiments.definition import Metric

if TYPE_CHECKING:
    from dssm_reranker.clicks.judging import Judged
    from dssm_reranker.experiments.sample_size import SampleSize
    from dssm_reranker.retraining.config import Config
    from dssm_reranker.retraining.first_config import Initialised
    from dssm_reranker.retraining.job import Job
    from dssm_reranker.retraining.result import Retrained
    from dssm_reranker.serving.server import Listening


def connect(url: object = None, *, progress: Progress = SILENT) -> "Connection":
    """Connects to a cluster. No request is sent until a call needs one.

    The `url` is DSSM_URL by default, and credentials come from the environment too. In its place you can give a client
    of opensearch-py or of elasticsearch, whose hosts and credentials are used. Slow calls report to `progress`.
    """
    if url is None:
        return Connection(Cluster.connect(os.environ.get("DSSM_URL") or DEFAULT_URL), progress, is_default=True)
    if isinstance(url, str):
        return Connection(Cluster.connect(url), progress)
    return Connection(Cluster(own_client(url)), progress)


class Connection:
    """A cluster, as `connect` returns it."""

    def __init__(self, cluster: Cluster, progress: Progress = SILENT, *, is_default: bool = False) -> None:
        """`is_default` says that the caller named no cluster, so that this one must not overrule a configuration's."""
        self.cluster = cluster
        self._is_default = is_default
        self._progress = progress

    def index(self, name: str) -> SearchIndex:
        """Returns the `SearchIndex` for an index, an alias, a pattern or a comma-separated list."""
        return SearchIndex(self.cluster, name, self._progress)

    def init(
        self,
        config: File = "dssm.toml",
        *,
        index: str | None = None,
        query: File | None = None,
        fields: str | Sequence[str] = (),
        logs: Files = (),
        search_url: str | None = None,
        document_url: str | None = None,
        force: bool = False,
    ) -> "Initialised":
        """Looks at an index, and writes a configuration for `retrain`. It chooses whatever is left out.

        With no `query`, it takes the query.json beside `config`, and writes one if there is none. A web
        server's log needs `search_url` and `document_url`.
        """
        from dssm_reranker.retraining.first_config import init

        search = Path(query) if query else Path(config).with_name("query.json")
        return init(
            self.cluster,
            Path(config),
            index=index,
            template=template_of(self.cluster, search) if query or search.exists() else None,
            query=search,
            fields=names_in(fields),
            logs=[str(log) for log in as_list(logs)],
            urls={key: url for key, url in (("search_url", search_url), ("document_url", document_url)) if url},
            find_logs=configured_logs,
            force=force,
        )

    def retrain(
        self,
        config: "File | Config" = "dssm.toml",
        *,
        full: bool | None = None,
        force: bool = False,
        dry_run: bool = False,
        html: File | None = None,
    ) -> "Retrained":
        """Learns from the configured logs, and makes the result serve if it passes every check.

        `full=True` trains new towers, and `full=False` only refreshes the clicks. By default it does whichever is due.
        `force` reads the logs anew, and accepts them though they fail their checks. A refusal is a result, and
        raises nothing. A `dry_run` changes nothing. It says what would change, and so does the page `html`.
        """
        from dssm_reranker.retraining.run import retrain

        job = replace(self._job(config), is_dry_run=dry_run)
        if not (dry_run or html):
            return retrain(job, full=full, force=force)

        from dssm_reranker.retraining.preview import retrain_with_preview

        return retrain_with_preview(job, full=full, force=force, html=optional_path(html))

    def watch(
        self,
        config: "File | Config" = "dssm.toml",
        *,
        stop: threading.Event | None = None,
        on_result: Callable[["Retrained"], None] = lambda result: None,
        metrics_port: int | None = None,
        host: str = "127.0.0.1",
    ) -> None:
        """Follows the configured logs until `stop` is set. New clicks serve within a minute, and it trains when due.

        It outlasts any failure, which `on_result` gets as a refusal. Prometheus can read it at `metrics_port`.
        """
        from dssm_reranker.operations.monitoring import exporting
        from dssm_reranker.retraining.watch import Watcher

        watcher = Watcher(self._job(config, is_watched=True), on_result, stop or threading.Event())
        with contextlib.ExitStack() as stack:
            if metrics_port is not None:
                url = stack.enter_context(exporting(watcher.metrics, host, metrics_port))
                self._progress.note(f"Serving metrics at {url}")
            watcher.run()

    def _job(self, config: "File | Config", *, is_watched: bool = False) -> "Job":
        from dssm_reranker.retraining.config import Config
        from dssm_reranker.retraining.job import Job

        read = config if isinstance(config, Config) else Config.read(config)
        if self._is_default:
            read.check_cluster(self.cluster.address)
        find_logs = functools.partial(configured_logs, read, waits=not is_watched)
        return Job(self.cluster, read, template_of(self.cluster, read.query), find_logs, self._progress)

    def metrics(self) -> str:
        """Gives the plugin's searches by index and model, and each model's age, as text for Prometheus."""
        from dssm_reranker.operations.monitoring import cluster_families
        from dssm_reranker.serving.families import as_text

        return as_text(cluster_families(self.cluster))

    def serve_metrics(
        self, *, port: int, host: str = "127.0.0.1", on_ready: Callable[[str], None] = lambda url: None
    ) -> None:
        """Answers Prometheus's scrapes with `metrics`, until it is interrupted."""
        from dssm_reranker.operations.monitoring import serve_metrics

        serve_metrics(self.cluster, host, port, on_ready)

    def judge_clicks(
        self,
        logs: Files = (),
        *,
        out: File,
        index: str | None = None,
        id_field: str | None = None,
        split: date | None = None,
        keep_bots: bool = False,
        **options: Unpack[LogOptions],
    ) -> "Judged":
        """Turns click logs into a file of judgments.

        A log is a file, a folder, a pattern, a URL with `s3://` or `gs://`, `index:PATTERN`, or `-` for standard input.

        With `index`, documents that the index doesn't have are dropped. If the log names documents by a field other
        than `_id`, give that field as `id_field`. Searches made on or after `split` go to a second file, which is
        named like `out` with `.later` added.
        """
        from dssm_reranker.clicks.judging import judge_clicks

        if id_field and not index:
            raise InvalidInput("`id_field` needs `index`.")
        return judge_clicks(
            self.cluster,
            logs_of(logs, options),
            Path(out),
            index=index,
            id_field=id_field,
            split=None if split is None else time_of(split).replace(tzinfo=None),
            keep_bots=keep_bots,
            progress=self._progress,
        )

    def plan_experiment(
        self,
        logs: Files = (),
        *,
        metric: Metric = "ctr",
        effect: float = 0.05,
        shares: Sequence[int] = (1, 1),
        clients_per_day: float | None = None,
        **options: Unpack[LogOptions],
    ) -> "SampleSize":
        """Works out from a recent log how many clients and days an A/B test needs.

        `effect` is the smallest gain worth finding: 0.05 is 5% of the metric's mean. `shares` has each arm's share of
        the clients, with the control's first. `clients_per_day` replaces the log's own rate of new clients.
        """
        from dssm_reranker.experiments.sample_size import sample_size
        from dssm_reranker.operations.experimenting import measure_traffic

        traffic = measure_traffic(self.cluster, logs_of(logs, options), metric, self._progress)
        return sample_size(traffic, effect, shares, clients_per_day)

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 9280,
        max_body: int = 100 * 2**20,
        on_ready: Callable[["Listening"], None] = lambda listening: None,
    ) -> None:
        """Runs the gateway in front of this cluster, until SIGTERM or SIGINT. `max_body` is in bytes."""
        from dssm_reranker.serving.server import serve

        if not self.cluster.has_url:
            raise InvalidInput("The gateway forwards requests to a URL. Connect with one, in place of a client.")
        serve(self.cluster, host, port, max_body, on_ready)
