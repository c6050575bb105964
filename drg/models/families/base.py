"""What a model family is: a grid's `model` section, and the way to its models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from drg.data.samples import BOTH, IMAGES, TEXT, Reads, Sample
from drg.decoding import Decoder
from drg.errors import SettingError
from drg.hub import revision_of
from drg.models.features import FeatureCache, Preprocessing
from drg.models.limits import MOST_TOKENS, TEXT_LIMITS, Limits
from drg.registry import Choice, Value, setting

if TYPE_CHECKING:
    from drg.models.base import ReportModel


class Backbone(NamedTuple):
    """A frozen vision model, whose features of each study's first `views` images are cached."""

    name: str
    revision: str
    views: int


class Family(Choice):
    kind = "family"
    home = "drg.models.families"
    section = "model"
    default = "gpt2"
    needs: ClassVar[tuple[str, ...]] = ("gpu",)
    has_encoder: ClassVar[bool] = False  # whether that is known before its weights are read
    weights_key: ClassVar[str]  # the setting that may name pretrained weights
    train_defaults: ClassVar[Mapping[str, Value]] = {}
    least_limits: ClassVar[Limits] = TEXT_LIMITS

    revision: str | None = setting(None, off=True)
    with_source: bool = setting(True, off=True)  # beside images
    dropout: float = setting(0.1, at_least=0, below=1)
    # None is filled in from the training data, by drg.models.limits.
    max_source_tokens: int | None = setting(None, off=True, at_least=1, at_most=MOST_TOKENS)
    max_target_tokens: int | None = setting(None, off=True, at_least=1, at_most=MOST_TOKENS)

    def create(self, samples: Sequence[Sample], features: FeatureCache | None) -> "ReportModel":
        """The model before training, with a vocabulary and token limits for these samples."""
        raise NotImplementedError

    def load(self, folder: str | Path) -> "ReportModel":
        raise NotImplementedError

    def decoder(self, given: Mapping[str, Any]) -> Decoder:
        """What its models write by, given a `decode` section."""
        return Decoder.build(given)

    @property
    def can_read(self) -> Reads:
        """Text, images or both. This is the one place where a family says so."""
        return TEXT

    @property
    def reads(self) -> Reads:
        return IMAGES if self.can_read == BOTH and not self.with_source else self.can_read

    @property
    def vision(self) -> Backbone | None:
        """The backbone of pinned settings, if the model reads images through one."""
        return None

    def feature_cache(
        self, folder: Path, views: int, preprocessing: Preprocessing | None
    ) -> FeatureCache:
        """One for a model that was trained on so many views, prepared in this way."""
        assert self.vision, "only a backbone has features"
        return FeatureCache(folder, *self.vision[:2], views=views, preprocessing=preprocessing)

    def given(self, samples: Sequence[Sample]) -> Self:
        """Reading images alone, if the training samples have no text beside them."""
        alone = self.can_read == BOTH and not any(sample.source for sample in samples)
        return replace(self, with_source=False) if alone else self

    def untuned(self) -> Self:
        """As `train.epochs: 0` uses it."""
        problem = f"must be at least 1 for the family {self.name}; 0 uses model.pretrained as it is"
        raise SettingError("train.epochs", problem)

    @property
    def tuned(self) -> bool:
        return True

    @property
    def holds_weights(self) -> bool:
        """Whether all weights are trained. If not, a checkpoint only names the pretrained ones."""
        return True

    @property
    def template(self) -> str | None:
        """The request that the model is prompted with, if it is."""
        return None

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.can_read != BOTH:
            unused["with_source"] = f"the model reads {self.reads} alone"
        if not self.reads.text:
            unused["max_source_tokens"] = "the model reads no text"
        return unused

    @property
    def weights(self) -> str | None:
        """The hub name or folder of its pretrained weights."""
        name: str | None = getattr(self, self.weights_key)
        return name

    @property
    def limits(self) -> Limits:
        least = self.least_limits
        return Limits(
            self.max_source_tokens or least.source, self.max_target_tokens or least.target
        )

    @property
    def downloads(self) -> dict[str, str]:
        """Each setting that names a hub model or a folder, with the setting of its revision."""
        return {self.weights_key: "revision"} if self.weights else {}

    @property
    def is_pinned(self) -> bool:
        return all(getattr(self, revision) for revision in self.downloads.values())

    def pinned(self) -> Self:
        """With its pretrained weights fixed to their present revision."""
        revisions: dict[str, Any] = {
            revision: revision_of(getattr(self, key), getattr(self, revision), key=f"model.{key}")
            for key, revision in self.downloads.items()
        }
        return replace(self, **revisions)

    def check_heads(self, width: int, heads: int) -> None:
        if width % heads:
            raise self.error("width", f"({width}) must be a multiple of model.heads ({heads})")
