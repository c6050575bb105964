"""Which files are a store's own. It writes and deletes no others, whoever shares its storage."""

import re
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from drg.errors import InputError
from orchestrator.output import note
from orchestrator.store import queries, schema
from orchestrator.store.address import FILE_NAME
from orchestrator.store.database import Store
from workers import checkpoints, features
from workers.checkpoints import Checkpoint
from workers.encodings import StoredEncodings
from workers.ids import content_id
from workers.storage import Location

_STORES = "stores"
_POSTGRES_TABLE = (
    "SELECT system_identifier, d.oid, 'identity'::regclass::oid "
    "FROM pg_control_system(), pg_database d WHERE datname = current_database()"
)


def own_folder(store: Store, storage: Location | None) -> Location:
    """The store's folder in a storage, by default in its run folder."""
    storage = storage or Location(str(store.folder))
    if store.file and storage.local == store.folder:
        # These files move and are copied with the store, so its name tells them apart.
        return storage if store.file.name == FILE_NAME else storage / _STORES / store.file.name
    return storage / _STORES / store.read(lambda db: _key(db, store.file))


def encodings(store: Store) -> StoredEncodings:
    """For a command that scores in its own process."""
    return StoredEncodings(own_folder(store, None))


def open_folder(store: Store, storage: Location | None) -> Location:
    """Make the store's folder ready for work."""
    storage = storage or Location(str(store.folder))
    folder = own_folder(store, storage)
    try:
        (folder / ".writable").write(b"")
        (folder / ".writable").remove()
    except OSError as error:
        problem = f"cannot write to the storage {storage}: {error.strerror or error}"
        raise InputError(f"{problem}; check --storage") from None

    def remember(db: Connection) -> None:
        row = {"location": store.shorten(storage.uri)}
        db.execute(delete(schema.storages).filter_by(**row))
        db.execute(insert(schema.storages).values(row))

    store.write(remember)
    _remove_resume_state(store, folder)
    return folder


def copy_borrowed(store: Store, model_ids: Iterable[str], storage: Location | None) -> None:
    """Give a copy of a store its own checkpoints, since the original may delete the first ones."""
    stored, own = queries.finished_models(store), _own_folders(store)
    for model_id in stored.keys() & model_ids:
        checkpoint = checkpoint_of(stored[model_id])
        owner = checkpoint.location.parent.parent
        if owner in own or owner.parent.name != _STORES or not checkpoint.is_intact():
            continue
        note(f"Copying the checkpoint of model {model_id[:8]}, which is another store's.")
        copy = checkpoints.copy(checkpoint, open_folder(store, storage), model_id)
        moved = schema.models.update().filter_by(id=model_id, weights=copy.weights)
        moved = moved.values(checkpoint=store.shorten(copy.location.uri))
        store.write(lambda db, moved=moved: db.execute(moved))  # type: ignore[misc]


def remove_checkpoints(store: Store, locations: Iterable[Location]) -> list[Location]:
    """Returns those that were left, because they are not the store's own."""
    own, left = _own_folders(store), []
    for location in locations:
        if location.parent.parent in own:
            location.remove()
        else:
            left.append(location)
    return left


def remove_unused(store: Store) -> None:
    """Delete the image features and the resume state that no model of the store can use.

    All encodings go too: they tell of the deleted reports, and their scores are stored.
    """
    settings = [model.settings["model"] for model in queries.all_models(store).values()]
    revisions = {one["revision"] for one in settings if one.get("revision")}
    for folder in _own_folders(store):
        features.remove_others(folder, revisions)
        StoredEncodings(folder).remove()
        _remove_resume_state(store, folder)


def checkpoint_of(model: queries.Model) -> Checkpoint:
    assert model.checkpoint and model.weights, "only a finished model has a checkpoint"
    return Checkpoint(Location(model.checkpoint), model.weights)


def _remove_resume_state(store: Store, folder: Location) -> None:
    # Listed first, so that a model that another sweep plans meanwhile is not taken for deleted.
    present = (folder / "unfinished").entries()
    models = queries.all_models(store)
    # The run folder may be a project's, so nothing goes that is not named like an id.
    for model_id in filter(re.compile("[0-9a-f]{8}|[0-9a-f]{16}").fullmatch, present):
        if model_id not in models or models[model_id].state == "done":
            (folder / "unfinished" / model_id).remove()


def _own_folders(store: Store) -> set[Location]:
    used = store.read(lambda db: list(db.scalars(select(schema.storages))))
    storages = {str(store.folder), *map(store.locate, used)}
    return {own_folder(store, Location(storage)) for storage in storages}


def _key(db: Connection, file: Path | None) -> str:
    """A copy of a store has its token, but is another file, or another table of a server."""
    place = file.stat().st_ino if file else db.exec_driver_sql(_POSTGRES_TABLE).one()
    return content_id(db.scalar(select(schema.identity)), str(place))
