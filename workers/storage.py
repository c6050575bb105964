"""Files that every node can reach: a location is an absolute path or an S3 URI."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import urlsplit

from pyarrow import ArrowInvalid, fs

from drg.errors import InputError


@dataclass(frozen=True)
class Location:
    uri: str

    @classmethod
    def parse(cls, given: str) -> Self:
        """Read what a user typed. The result is stored and shown, so it may hold no secret."""
        if "://" not in given:
            return cls(str(Path(given).expanduser().resolve()))
        scheme, _, rest = given.partition("://")
        if scheme != "s3":
            raise InputError(f"storage must be a folder or an s3:// URI, not a {scheme}:// URI")
        if "@" in rest:
            raise InputError(
                "the storage URI must not hold credentials; "
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY on every node"
            )
        if urlsplit(given).query:
            with suppress(OSError):  # only the options are checked here
                cls(given)._open()
        return cls(given)

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Self:
        if self.local:
            return type(self)(str(self.local / name))
        parts = urlsplit(self.uri)
        return type(self)(parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl())

    @property
    def local(self) -> Path | None:
        return None if "://" in self.uri else Path(self.uri)

    @property
    def name(self) -> str:
        return (self.local or PurePosixPath(urlsplit(self.uri).path)).name

    @property
    def parent(self) -> Self:
        if self.local:
            return type(self)(str(self.local.parent))
        parts = urlsplit(self.uri)
        return type(self)(parts._replace(path=parts.path.rpartition("/")[0]).geturl())

    def create(self) -> None:
        """Make this folder, for its owner alone. S3 needs none."""
        if self.local:
            _make_private(self.local)

    def exists(self) -> bool:
        system, path = self._open()
        return bool(system.get_file_info(path).type != fs.FileType.NotFound)

    def entries(self) -> dict[str, fs.FileInfo]:
        """What this folder holds, by name; none if it is missing."""
        system, path = self._open()
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return {info.base_name: info for info in found}

    def read(self) -> bytes:
        system, path = self._open()
        with system.open_input_stream(path) as stream:
            return bytes(stream.read())

    def write(self, content: bytes) -> None:
        self._make_parent()
        system, path = self._open()
        with system.open_output_stream(path) as stream:
            stream.write(content)

    def download(self, target: Path) -> None:
        """Copy this file, or this folder's files, to the local disk."""
        system, path = self._open()
        fs.copy_files(path, str(target), source_filesystem=system)

    def upload(self, source: Path) -> None:
        """Copy a local file here, or to S3 a folder too. Readers never see part of a file."""
        self._make_parent()
        if self.local:
            # A link costs nothing, and staging folders are on the same file system.
            part = source.with_name(uuid.uuid4().hex)
            try:
                part.hardlink_to(source)
            except OSError:
                shutil.copyfile(source, part)
            part.replace(self.local)
        else:
            system, path = self._open()
            fs.copy_files(str(source), path, destination_filesystem=system)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        system, path = self._open()
        with suppress(FileNotFoundError):
            if system.get_file_info(path).type == fs.FileType.Directory:
                system.delete_dir(path)
            else:
                system.delete_file(path)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A private local folder from which to upload; inside this one, if that is local."""
        self.create()
        folder = tempfile.TemporaryDirectory(dir=self.local, ignore_cleanup_errors=True)
        with folder as name:
            yield Path(name)

    def _make_parent(self) -> None:
        if self.local:
            _make_private(self.local.parent)

    def _open(self) -> tuple[fs.FileSystem, str]:
        if self.local:
            return fs.LocalFileSystem(), self.uri
        parts = urlsplit(self.uri)
        return _bucket(parts._replace(path="").geturl()), parts.netloc + parts.path.rstrip("/")


@cache
def _bucket(uri: str) -> fs.FileSystem:
    try:
        return fs.FileSystem.from_uri(uri)[0]
    except ArrowInvalid as error:
        # Only its complaint about a whole URI quotes that, and the URI may hold a secret.
        cause = "it is malformed" if "://" in str(error) else str(error).rstrip(".")
        raise InputError(
            f"the storage URI cannot be used: {cause}. Its options are region, endpoint_override, "
            "scheme and tls_ca_file_path; keys and roles come from AWS's variables and profiles"
        ) from None


def _make_private(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, close every new level to other users."""
    if not folder.is_dir():
        _make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
