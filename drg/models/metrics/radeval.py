"""RadGraph F1, RaTEScore and GREEN, as the optional package radeval computes them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from drg.errors import first_line
from drg.metrics.base import Metric, Pairs, UnavailableError, mean_statistics
from drg.metrics.ngrams import Floats


class _RadEval(Metric):
    needs = ("gpu",)
    theirs: ClassVar[str]  # radeval's name for the metric
    their_columns: ClassVar[tuple[str, ...]] = ()

    def measure(self, pairs: Pairs) -> Floats:
        texts = pairs.texts()
        distinct = list(dict.fromkeys(texts))
        hypotheses, references = map(list, zip(*distinct, strict=True))
        with _quietly():
            scores = self._scorer(refs=references, hyps=hypotheses)
        columns = np.column_stack([scores[key] for key in self.their_columns or [self.theirs]])
        rows = dict(zip(distinct, columns, strict=True))
        return mean_statistics([rows[pair] for pair in texts])

    def stop(self) -> None:
        vars(self).pop("_scorer", None)

    @cached_property
    def _scorer(self) -> Any:
        try:
            scorer = import_module("radeval").RadEval
            return scorer(metrics=[self.theirs], per_sample=True, show_progress=False)
        except ImportError as error:
            raise UnavailableError(
                f"{error.name or 'a package'} is missing; install drgctl's extra, "
                "with pip install '.[radeval]' in its folder"
            ) from None
        except Exception as error:  # radeval raises a plain Exception for a failed download
            raise UnavailableError(f"radeval cannot load it ({first_line(error)})") from None


@contextmanager
def _quietly() -> Iterator[None]:
    """radeval prints into what may be JSON, and switches off every warning of the process."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        yield


class RadGraphXl(_RadEval, name="radgraph_xl"):
    """Three definitions of RadGraph F1, with RadGraph-XL's extractor."""

    theirs = "radgraph"
    their_columns = ("radgraph_simple", "radgraph_partial", "radgraph_complete")
    columns = ("radgraph_xl_simple", "radgraph_xl_partial", "radgraph_xl_complete")


class RexrankRadGraph(_RadEval, name="radgraph_rexrank"):
    """The mean of the entities' and the relations' F1, with the first RadGraph's extractor."""

    theirs = "radgraph_radcliq"


class RateScore(_RadEval, name="ratescore"):
    theirs = "ratescore"


class Green(_RadEval, name="green"):
    theirs = "green"
