"""The encodings of texts, in a store's private folder, for all of its trials and sweeps."""

import hashlib
import re
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from drg.metrics import pack, unpack
from workers.ids import content_id
from workers.storage import Location

_REQUESTS = 32  # to S3 at once


class StoredEncodings:
    """A file for each encoder and text. One that fails its checksum is computed again."""

    def __init__(self, storage: Location) -> None:
        self._folder = storage / "encodings"
        self._threads = 1 if storage.local else _REQUESTS

    def read(self, encoder: str, texts: Sequence[str]) -> dict[str, NDArray[Any]]:
        found: dict[str, NDArray[Any]] = {}

        def read_one(text: str) -> None:
            with suppress(FileNotFoundError, zlib.error):
                found[text] = unpack(self._file(encoder, text).read())

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(read_one, texts))
        return found

    def write(self, encoder: str, encodings: Mapping[str, NDArray[Any]]) -> None:
        def write_one(text: str) -> None:
            with suppress(FileNotFoundError):  # `delete` is removing the folder
                self._file(encoder, text).write(pack(encodings[text], compress=False))

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(write_one, encodings))

    def remove(self) -> None:
        # The run folder may be a project's, so nothing goes that is not named like an id.
        for name in filter(re.compile("[0-9a-f]{16}").fullmatch, self._folder.entries()):
            (self._folder / name).remove()

    def _file(self, encoder: str, text: str) -> Location:
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        return self._folder / f"{content_id(encoder)}/{digest[:2]}/{digest[2:32]}"
