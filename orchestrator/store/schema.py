"""The tables. A change here needs a revision in migrations/, which also defines the views."""

import json
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

REVISION = "0006"  # the newest in migrations/versions; knowing it spares importing Alembic

IMPORTED = ""  # the signature of imported metrics, which hold under every other

metadata = MetaData()


class Json(TypeDecorator[Any]):
    """JSON kept as text, so that the views read alike on both databases."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value, ensure_ascii=False)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


def _owner(name: str, target: str, **options: Any) -> Column[Any]:
    """A reference to the row that this one is part of, and is deleted with."""
    return Column(name, ForeignKey(target, ondelete="CASCADE"), nullable=False, **options)


def _work() -> list[Any]:
    """What models and trials have in common, as work that is run."""
    return [
        Column("state", Text, nullable=False),  # never "running", which `claims` tells
        Column("error", Text),
        Column("finished_at", DateTime(timezone=True)),
        Column("weights", Text),  # their hash
        Column("seconds", Double),
        Column("details", Json),
        Column("environment", Json),  # library versions and hardware
        CheckConstraint("state IN ('queued', 'running', 'done', 'failed')"),
    ]


# One random token, from which the store's folder in a shared storage gets its name.
identity = Table("identity", metadata, Column("token", Text, primary_key=True))

# Every storage that a sweep has used.
storages = Table("storages", metadata, Column("location", Text, primary_key=True))

# A process that is running a sweep.
drivers = Table(
    "drivers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("machine", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("heartbeat_at", DateTime(timezone=True), nullable=False),
)

# A job is running while a live driver has its claim.
claims = Table(
    "claims",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("driver_id", Text, nullable=False),
)

# The queue. `queue.Request` and `queue.Submission` describe its columns.
submissions = Table(
    "submissions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("sweep", Text, nullable=False),
    Column("submitter", Text, nullable=False),
    Column("grid", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("is_file", Boolean, nullable=False),
    Column("plan", Json, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("batch", Integer, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("state", Text, nullable=False),  # a queued one is running while its server is alive
    Column("server_id", Text),
    Column("deaths", Integer, nullable=False),
    Column("submitted_at", DateTime(timezone=True), nullable=False),
    Column("ended_at", DateTime(timezone=True)),
    Column("outcome", Json),
    CheckConstraint("state IN ('queued', 'finished', 'failed', 'cancelled')"),
)

logs = Table(
    "logs",
    metadata,
    _owner("submission_id", "submissions.id", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("message", Text, nullable=False),
)

servers = Table(
    "servers",
    metadata,
    Column("id", Text, primary_key=True),  # as a driver, which tells whether it is alive
    Column("owner", Text, nullable=False),
    Column("detached", Boolean, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("dashboard", Text),
    Column("token_file", Text),
)

sweeps = Table(
    "sweeps",
    metadata,
    Column("name", Text, primary_key=True),
    Column("turn", Integer, nullable=False),  # the latest sweep has the highest
    Column("grid", Text, nullable=False),
    Column("metric", Text, nullable=False),
    Column("scoring", Json, nullable=False),
    Column("driver_id", Text),
    Column("started_at", DateTime(timezone=True), nullable=False),
    Column("file", Text),  # the grid's
    Column("data_id", Text),
)

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("base_id", ForeignKey("models.id")),  # the stage that it starts from
    Column("settings", Json, nullable=False),
    Column("beta", Double),
    Column("seed", BigInteger),
    Column("checkpoint", Text),  # relative to the run folder when it is inside it
    Column("progress", Json),  # while it trains
    *_work(),
)

members = Table(
    "members",
    metadata,
    _owner("ensemble_id", "models.id", primary_key=True),
    _owner("model_id", "models.id", primary_key=True),
)

curves = Table(
    "curves",
    metadata,
    _owner("model_id", "models.id", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("step", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),
    Column("loss", Double),
    Column("parts", Json, nullable=False),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("model_id", ForeignKey("models.id"), index=True),
    Column("parent_id", Text),  # the trial whose outputs are shuffled
    Column("settings", Json, nullable=False),
    Column("decoder", Text, nullable=False),
    Column("rho", Double),
    *_work(),
    CheckConstraint("kind IN ('model', 'baseline', 'shuffled', 'imported')"),
    CheckConstraint("(kind = 'model') = (model_id IS NOT NULL)"),
)

sweep_trials = Table(
    "sweep_trials",
    metadata,
    _owner("sweep", "sweeps.name", primary_key=True),
    _owner("trial_id", "trials.id", primary_key=True, index=True),
    # NULL once the grid drops the trial, which is then kept until the sweep is deleted.
    Column("position", Integer),
)
LISTED = sweep_trials.c.position.is_not(None)

sweep_searches = Table(
    "sweep_searches",
    metadata,
    _owner("sweep", "sweeps.name", primary_key=True),
    Column("search_id", Text, primary_key=True),
    Column("trials", Integer, nullable=False),  # 0 once the grid drops the search
)

# A search's trials: see `searches.Tried`. Its finalists are among `trials` too.
search_points = Table(
    "search_points",
    metadata,
    Column("search_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("point", Json, nullable=False),
    Column("settings", Json, nullable=False),
    Column("state", Text, nullable=False),
    Column("error", Text),
    Column("model_id", ForeignKey("models.id")),
    Column("epochs", Integer, nullable=False),
    Column("score", Double),
    Column("rungs", Json, nullable=False),
    Column("trial_id", Text),
    CheckConstraint("state IN ('queued', 'done', 'stopped', 'failed')"),
)

# Evaluation samples are stored once, under a hash of their content.
splits = Table(
    "splits",
    metadata,
    Column("id", Text, primary_key=True),
    Column("n", Integer, nullable=False),
    Column("units", Integer, nullable=False),  # what the bootstrap resamples: patients or samples
    Column("grouping_id", Text, nullable=False),  # splits that share it share their resamples
    Column("labeller", Text),  # the revision that told its normal references from the abnormal
)

samples = Table(
    "samples",
    metadata,
    _owner("split_id", "splits.id", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("sample_id", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("reference", Text, nullable=False),
    Column("group_id", Text),
    Column("seen", Boolean),  # whether the source is in the training split
    Column("images", Json),
)

# The samples that have one value of a slice.
slice_levels = Table(
    "slice_levels",
    metadata,
    Column("id", Integer, primary_key=True),
    _owner("split_id", "splits.id"),
    Column("name", Text, nullable=False),
    Column("level", Text, nullable=False),
    Column("n", Integer, nullable=False),
    Column("positions", Json, nullable=False),
    UniqueConstraint("split_id", "name", "level"),
    sqlite_autoincrement=True,
)

# A trial's outputs for one split.
evaluations = Table(
    "evaluations",
    metadata,
    Column("id", Integer, primary_key=True),
    _owner("trial_id", "trials.id"),
    Column("split", Text, nullable=False),
    Column("split_id", ForeignKey("splits.id"), nullable=False),
    UniqueConstraint("trial_id", "split"),
    sqlite_autoincrement=True,  # so that late scores never land on outputs that replaced theirs
)

outputs = Table(
    "outputs",
    metadata,
    _owner("evaluation_id", "evaluations.id", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("hypothesis", Text, nullable=False),
    Column("candidates", Json),
)

# An evaluation under one signature.
scores = Table(
    "scores",
    metadata,
    Column("id", Integer, primary_key=True),
    _owner("evaluation_id", "evaluations.id"),
    Column("signature", Text, nullable=False),
    # The settings; or for each imported metric, whether "higher" or "lower" is better.
    Column("scoring", Json, nullable=False),
    UniqueConstraint("evaluation_id", "signature"),
)

# Metrics, with their intervals, and health figures.
measures = Table(
    "measures",
    metadata,
    _owner("score_id", "scores.id", primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double),
    Column("low", Double),
    Column("high", Double),
    Column("seen", Double),  # over the sources that are in the training split
    Column("unseen", Double),
    sqlite_with_rowid=False,
)

slice_measures = Table(
    "slice_measures",
    metadata,
    _owner("score_id", "scores.id", primary_key=True),
    _owner("level_id", "slice_levels.id", primary_key=True, index=True),
    Column("name", Text, primary_key=True),
    Column("value", Double),
    Column("low", Double),
    Column("high", Double),
    Column("draws", LargeBinary),  # as in `draws`, where a reader may lack the metric's code
)

sample_scores = Table(
    "sample_scores",
    metadata,
    _owner("score_id", "scores.id", primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("max_trr", Double),
    Column("cider", Double),
    Column("rouge_l", Double),
    sqlite_with_rowid=False,
)

# Per-sample statistics, from which corpus scores are summed: a compressed NumPy array each.
statistics = Table(
    "statistics",
    metadata,
    _owner("score_id", "scores.id", primary_key=True),
    Column("name", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# What must be known of a metric without its code. Statistics with no row here are of revision 1.
metric_versions = Table(
    "metric_versions",
    metadata,
    _owner("score_id", "scores.id", primary_key=True),
    Column("name", Text, primary_key=True),  # as in `statistics`
    Column("revision", Text, nullable=False),
    Column("headings", Json, nullable=False),  # its names in `measures` and `draws`
    Column("lower_is_better", Boolean, nullable=False),
    Column("by_sample", LargeBinary),  # a plugin's scores, packed: [headings, samples]
)

# A metric's value, then its value in each bootstrap resample. Trials of one split share the
# resamples, so any two can be tested against each other without reading a sample.
draws = Table(
    "draws",
    metadata,
    _owner("score_id", "scores.id", primary_key=True),
    Column("name", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
