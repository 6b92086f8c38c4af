from .api.connection import Connection, connect
from .api.index import SearchIndex
from .api.offline import plan_experiment, score_run, train_on_pairs
from .api.options import LogOptions, TrainingOptions
from .backends.activity import Activity, Cache
from .clicks.judging import Judged
from .demo.launch import Launch
from .demo.whole_loop import Demo, prepare_demo, run_demo
from .deployment.parts import Ranking
from .deployment.upkeep import HELD
from .errors import (
    Busy,
    DamagedModel,
    DssmError,
    EngineError,
    InvalidInput,
    NoSuchIndex,
    NotDeployed,
    NotPermitted,
    NotReady,
    Overtaken,
    Unavailable,
    Unsupported,
    WouldHarm,
)
from .evaluation.comparison import Evaluation, ModelResult, Segment
from .evaluation.difference import Difference
from .evaluation.metrics import PRIMARY
from .experiments.analysis import Report
from .experiments.definition import METRIC_NAMES, Experiment, Metric, amount
from .experiments.sample_size import SampleSize
from .hints import in_cli_terms
from .insights.result import LISTS, Finding, Insights
from .operations.backfill import Backfilled
from .operations.deploy import Deployed
from .operations.evaluate import RunScores
from .operations.experimenting import Started
from .operations.export import Exported
from .operations.life_cycle import Serving
from .operations.overrides import Overrides
from .operations.removal import Removed
from .operations.side_by_side import Result, SideBySide
from .operations.status import ModelStatus, Status, TableStatus
from .operations.why import Place, Why
from .retraining.checks import Check
from .retraining.config import Config
from .retraining.first_config import Initialised
from .retraining.result import Preview, Retrained, Uploaded
from .serving.client import counts, metrics, wrap, wrap_async
from .serving.server import Listening
from .training.on_index import Trained
from .training.on_pairs import TrainedOnPairs

__all__ = [
    "HELD",
    "LISTS",
    "METRIC_NAMES",
    "PRIMARY",
    "Activity",
    "Backfilled",
    "Busy",
    "Cache",
    "Check",
    "Config",
    "Connection",
    "DamagedModel",
    "Demo",
    "Deployed",
    "Difference",
    "DssmError",
    "EngineError",
    "Evaluation",
    "Experiment",
    "Exported",
    "Finding",
    "Initialised",
    "Insights",
    "InvalidInput",
    "Judged",
    "Launch",
    "Listening",
    "LogOptions",
    "Metric",
    "ModelResult",
    "ModelStatus",
    "NoSuchIndex",
    "NotDeployed",
    "NotPermitted",
    "NotReady",
    "Overrides",
    "Overtaken",
    "Place",
    "Preview",
    "Ranking",
    "Removed",
    "Report",
    "Result",
    "Retrained",
    "RunScores",
    "SampleSize",
    "SearchIndex",
    "Segment",
    "Serving",
    "SideBySide",
    "Started",
    "Status",
    "TableStatus",
    "Trained",
    "TrainedOnPairs",
    "TrainingOptions",
    "Unavailable",
    "Unsupported",
    "Uploaded",
    "Why",
    "WouldHarm",
    "amount",
    "connect",
    "counts",
    "in_cli_terms",
    "metrics",
    "plan_experiment",
    "prepare_demo",
    "run_demo",
    "score_run",
    "train_on_pairs",
    "wrap",
    "wrap_async",
]
