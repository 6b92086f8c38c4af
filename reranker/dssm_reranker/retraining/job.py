"""The steps of a retraining that read the logs and train, with the configuration that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dssm_encoder.formats.bundle import Bundle
from dssm_encoder.formats.manifest import Manifest, Period
from dssm_encoder.progress import Progress
from dssm_encoder.text.alphabet import Alphabet
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.clicks.counting import Counted, count_clicks
from dssm_reranker.clicks.judging import Cleaned, Judged, judge, read_and_clean
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import Database, temporary_database
from dssm_reranker.deployment.parts import UsualTraffic
from dssm_reranker.deployment.target import Target
from dssm_reranker.query.template import QueryTemplate
from dssm_reranker.retraining.config import Config
from dssm_reranker.retraining.days import date_searches, leave_out
from dssm_reranker.retraining.scoreboard import Pair, Scoreboard
from dssm_reranker.training.config import TrainingConfig
from dssm_reranker.training.on_index import Trained, train

_TRIES_IN_AN_INTERVAL = 4
_LEEWAY = timedelta(hours=12)
"""Logs that are a week apart may end a little less than seven days apart."""


def can_refresh(manifest: Manifest) -> bool:
    """Tells whether new clicks would change how a model ranks."""
    return bool(manifest.weight and (manifest.rule["clicks"] or manifest.rule["popularity"]))


@dataclass(frozen=True)
class Job:
    """Holds what every step of one retraining needs."""

    cluster: Cluster
    target: Target
    config: Config
    template: QueryTemplate
    logs: Logs
    scratch: Path
    progress: Progress

    def read(self, db: Database, left_out: Sequence[Period]) -> tuple[Cleaned, Period]:
        """Reads the logs, and leaves out some periods. Returns the period of the whole too."""
        cleaned = read_and_clean(
            db,
            self.logs,
            self.cluster,
            keep_bots=self.config.keep_bots,
            share_clicks=self.config.share_clicks,
            progress=self.progress,
        )
        log = date_searches(db, self.logs, self.progress)
        leave_out(db, left_out)
        return cleaned, log

    def judge(self, db: Database, cleaned: Cleaned, name: str, alphabet: Alphabet) -> tuple[Judged, Counted]:
        """Grades what has been read, into a scratch file, and counts its clicks."""
        judged = judge(db, cleaned, self.cluster, self.target, self.scratch / f"{name}.tsv", progress=self.progress)
        return judged, count_clicks(db, self.config.keying, alphabet)

    def train(self, judgments: Judged, serving: Manifest | None) -> tuple[Trained, Bundle]:
        """Trains from scratch. What the configuration doesn't say is as it was for the `serving` model."""
        config = self.config
        numeric_fields = [field.name for field in serving.rule.numeric] if serving else []
        training = TrainingConfig(
            architecture=serving.architecture if serving else None,
            input=serving.featuriser.input if serving else None,
            teacher=config.teacher or (serving.teacher if serving else None),
            numeric_fields=config.numeric_fields or numeric_fields,
            keeps_clicks=False,
            for_tenants=not config.share_clicks,
        )
        trained = train(
            self.cluster,
            self.target.name,
            self.template,
            judgments.written[0].path if config.share_clicks else None,
            config.fields or (serving.fields if serving else ()),
            self.scratch / "trained",
            id_field=config.id_field,
            config=training,
            every_match=bool(self.target.saved and self.target.saved.deployment.ranking.every_match),
            progress=self.progress,
        )
        return trained, Bundle.open(trained.path)

    def judge_without(self, periods: Sequence[Period], alphabet: Alphabet) -> tuple[Judged, Counted]:
        """Reads the logs again, and grades all but some periods."""
        with temporary_database() as db:
            cleaned, _ = self.read(db, periods)
            return self.judge(db, cleaned, "for-training", alphabet)

    def scoreboard(self, pairs: Sequence[Pair]) -> Scoreboard:
        """Searches for the queries of some pairs."""
        runner = QueryRunner(self.cluster, self.target, self.template, self.progress)
        return Scoreboard(runner, pairs, self.config.keying)

    def needs_new_towers(self, serving: Manifest, usual: UsualTraffic | None) -> bool:
        """Tells whether a refresh would do nothing, or leave the model at odds with the configuration."""
        return (
            not can_refresh(serving)
            or self.may_leak(serving)
            or serving.query != self.template.body
            or self.config.fields not in ((), serving.fields)
            or self._has_other_teacher(serving)
            or self._has_other_numeric_fields(serving, usual.numeric_fields if usual else ())
        )

    def may_leak(self, model: Manifest) -> bool:
        """Tells whether a model has learnt from clicks that tenants must not share."""
        return not self.config.share_clicks and (model.has_clicks or model.towers_log is not None)

    def towers_are_due(self, serving: Manifest, log: Period, last_try: datetime | None) -> bool:
        """Their age goes by the log's own times, where there are any. A refused training is not tried again at once."""
        interval = timedelta(self.config.train_every_days) - _LEEWAY
        if last_try and log.last - last_try < interval / _TRIES_IN_AN_INTERVAL:
            return False
        if serving.towers_log:
            return log.last - serving.towers_log.last >= interval
        return serving.trained is None or datetime.now(UTC) - serving.trained >= interval

    def _has_other_teacher(self, serving: Manifest) -> bool:
        wanted = self.config.teacher
        if not wanted or not serving.teacher:
            return bool(wanted)
        # A folder's path has many spellings. Two names on the Hub stay as equal or unequal as they were.
        return Path(wanted).resolve() != Path(serving.teacher).resolve()

    def _has_other_numeric_fields(self, serving: Manifest, tried: Sequence[str]) -> bool:
        """A field that training has `tried`, and dropped as useless, is no reason to train again."""
        wanted = set(self.config.numeric_fields)
        if not wanted:
            return False
        used = {field.name for field in serving.rule.numeric}
        untried = wanted.difference(used, tried)
        return bool(untried or used - wanted)
