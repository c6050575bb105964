"""Models are made from others: a stage from its base, and an ensemble from its members."""

from typing import Any

from sqlalchemy import CompoundSelect, Select, select, union

from orchestrator.store.schema import members, models


def with_parts(ids: Select[Any]) -> CompoundSelect[Any]:
    """These models, and all that they are made from."""
    stage = models.alias()
    joined = select(members.c.model_id).where(members.c.ensemble_id.in_(ids))
    later = stage.c.id.in_(ids) | stage.c.id.in_(joined)
    return union(ids, joined, select(stage.c.base_id).where(later, stage.c.base_id.is_not(None)))
