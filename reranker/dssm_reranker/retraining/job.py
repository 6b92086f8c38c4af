"""What every step of a retraining needs."""

import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from dssm_encoder.progress import Progress
from dssm_encoder.text.alphabet import Alphabet, current_alphabet
from dssm_reranker.backends.preflight import check_context_field
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import InvalidInput
from dssm_reranker.learning.learner import Learner
from dssm_reranker.operations.locating import locate_to_change
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.retraining.config import Config
from dssm_reranker.retraining.proposal import Proposal
from dssm_reranker.retraining.scoreboard import Click, Scoreboard

_DECIDE_THE_COUNTS = {
    *("id_field", "context", "share_clicks", "keep_bots", "columns", "actions", "only_clicks", "dates"),
    *("search_url", "document_url", "exclude"),
}


@dataclass(frozen=True)
class Job:
    """Holds a configuration, with the cluster that it is for."""

    cluster: Cluster
    config: Config
    template: QueryTemplate
    find_logs: Callable[[], Logs]
    progress: Progress
    is_dry_run: bool = False
    """Whether it must write nothing to the cluster."""
    proposal: Proposal | None = None

    def locate(self) -> tuple[Target, Deployment]:
        """Reads the index, and its own deployment. That is empty if it has none yet."""
        target = locate_to_change(self.cluster, self.config.index).keyed_by(self.config.id_field)
        has_own = target.saved and not target.lacks_own_deployment(self.cluster)
        return target, target.require().deployment if has_own else Deployment(name="")

    def check_context(self, target: Target) -> None:
        """Raises `InvalidInput` if the configuration names a field that a search can't get its context from."""
        if self.config.context_field:
            check_context_field(self.cluster, target.indexes, self.config.context_field)

    def learner(self, target: Target, deployment: Deployment) -> Learner:
        """Makes what reads and counts the logs, as they are now."""
        models = deployment.history or deployment.ids

        def alphabet() -> Alphabet:
            return registry.read_alphabet(self.cluster, models[-1]) if models else current_alphabet()

        return Learner(
            cluster=self.cluster,
            target=target,
            logs=self.find_logs(),
            alphabet=alphabet,
            is_shared=self.config.share_clicks,
            keep_bots=self.config.keep_bots,
            accepted=deployment.refreshing.accepted,
            progress=self.progress,
        )

    def scoreboard(self, target: Target, clicks: Sequence[Click]) -> Scoreboard:
        """Makes what ranks the searches of some clicks."""
        return Scoreboard(QueryRunner(self.cluster, target, self.template, self.progress), clicks, self.config.keying)

    @property
    def settings(self) -> str:
        """All that decides how events are counted."""
        return json.dumps(self.config.model_dump(mode="json", include=_DECIDE_THE_COUNTS), sort_keys=True)

    @functools.cached_property
    def state_file(self) -> Path:
        """Where the learner's state is kept: in the configured folder or, if that is read-only, a temporary one."""
        # A connection that was made from a client has no address of its own.
        hosts = sorted(one.host + one.url_prefix for one in self.cluster.client.transport.connection_pool.connections)
        name = hashlib.sha256(f"{hosts} {self.config.index}".encode()).hexdigest()[:16]
        spare = Path(tempfile.gettempdir(), f"dssm-{os.getuid()}")
        for folder in (self.config.state, spare):
            if _can_keep_secrets(folder, is_chosen=folder != spare):
                return folder / f"{name}.duckdb"
        raise InvalidInput(f"{self.config.state} can't be written to. Set the key state to a folder that can.")

    def lock(self, work: str, seconds: float) -> FileLock:
        """Keeps two runs with one state from the same work. Between machines, publishing finds a clash."""
        return FileLock(self.state_file.with_suffix(f".{work}.lock"), timeout=seconds)


def _can_keep_secrets(folder: Path, *, is_chosen: bool) -> bool:
    """The state has clients' ids, and what they typed. Another user may have made a folder in the temporary one."""
    try:
        if not folder.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        return os.access(folder, os.W_OK) and (is_chosen or folder.lstat().st_uid == os.getuid())
    except OSError:
        return False
