"""The SQL store. Nothing outside this package writes SQL.

Writing is in `sweep_writer`, which is left out here because readers must not pay for its imports.
"""

from orchestrator.store.database import Store, StoreError
from orchestrator.store.opening import NoStoreError, open_store

__all__ = ["NoStoreError", "Store", "StoreError", "open_store"]
