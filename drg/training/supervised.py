"""How each kind of model learns from targets. A new kind registers with `supervised.register`."""

from functools import singledispatch

from drg.decoding.session import Prompt
from drg.models.base import ReportModel
from drg.models.image.model import ImageModel
from drg.models.text.model import TextModel
from drg.settings import TrainSettings
from drg.training.clpce import Clpce
from drg.training.stage import Stage, linear_schedule, noam_schedule
from drg.training.teacher import TeacherForcing


@singledispatch
def supervised(
    model: ReportModel, prompts: list[Prompt], targets: list[list[int]], settings: TrainSettings
) -> Stage:
    """The model's objective and schedule. Targets end with the end marker."""
    raise NotImplementedError(f"no objective is registered for {type(model).__name__}")


@supervised.register
def _text(
    model: TextModel, prompts: list[Prompt], targets: list[list[int]], settings: TrainSettings
) -> Stage:
    objective = Clpce(model.predictor(None).trunk, prompts, targets, model.vocabulary, settings)
    return Stage(objective, settings.epochs, settings.batch_size, settings.lr, linear_schedule)


@supervised.register
def _images(
    model: ImageModel, prompts: list[Prompt], targets: list[list[int]], settings: TrainSettings
) -> Stage:
    return Stage(
        TeacherForcing(model.network, model.maps, prompts, targets, model.vocabulary.opening),
        settings.epochs,
        settings.batch_size,
        settings.lr,
        noam_schedule,
        betas=(0.9, 0.98),
        eps=1e-9,
        clip_norm=0.5,
    )
