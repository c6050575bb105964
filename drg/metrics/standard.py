"""The metrics that need no asking, in the order of a leaderboard's columns."""

from drg.metrics.bleu import Bleu
from drg.metrics.cider import CiderD
from drg.metrics.gaiic import Gaiic
from drg.metrics.meteor import Meteor
from drg.metrics.repetition import Repetition
from drg.metrics.rouge import RougeL, RougeN

METRICS = {
    metric.key: metric
    for metric in (Bleu(), Meteor(), RougeL(), RougeN(), CiderD(), Gaiic(), Repetition())
}
# Each column, with the key of the metric that yields it.
COLUMNS = {column: key for key, metric in METRICS.items() for column in metric.headings}
LOWER_IS_BETTER = frozenset(name for name, key in COLUMNS.items() if METRICS[key].lower_is_better)
