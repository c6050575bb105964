"""A private Ray on this machine, which listens and connects on loopback only."""

import logging
import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from drg.errors import DrgError
from orchestrator.cluster import janitor
from orchestrator.cluster.environment import EVERYWHERE, LOOPBACK, hide_command_line, variables

# A socket's path may have 103 bytes, of which Ray and the sandbox take up to 81.
_LONGEST_FOLDER = 22
# Ray remembers the first token that it reads, so all of a process's sweeps share one.
_TOKEN = secrets.token_hex(32)


@dataclass(frozen=True)
class Sandbox:
    """The folder of one local Ray. It is deleted when the driver ends."""

    folder: Path

    @property
    def token_file(self) -> Path:
        return self.folder / "token"

    @property
    def ray_folder(self) -> Path:
        """Ray opens its folder to all users, so it is kept inside the private one."""
        return self.folder / "r"

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Ray's processes must start inside this."""
        # Ray probes cloud metadata addresses unless its home holds ray_bootstrap_config.yaml.
        home = {"HOME": str(self.folder), "PYTHONUSERBASE": site.getuserbase()}
        # The dashboard puts sockets in TMPDIR, and a killed worker leaves its files there.
        with variables(home | dict.fromkeys(["TMPDIR", janitor.MARKER], str(self.folder))):
            yield


@contextmanager
def sandbox() -> Iterator[Sandbox]:
    """Prepare for a Ray on loopback, and leave nothing of it behind. Enter before importing Ray."""
    root = tempfile.gettempdir()
    short = root if len(os.fsencode(root)) <= _LONGEST_FOLDER else "/tmp"
    box = Sandbox(Path(tempfile.mkdtemp(prefix="drg", dir=short)))
    box.token_file.touch(mode=0o600)
    box.token_file.write_text(_TOKEN)
    (box.folder / "ray_bootstrap_config.yaml").write_text("{}")
    cleaner = subprocess.Popen(
        [sys.executable, "-P", janitor.__file__, box.folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with cleaner, variables({**EVERYWHERE, **LOOPBACK, "RAY_AUTH_TOKEN": _TOKEN}):
        from ray._private import ray_constants

        if ray_constants.ENABLE_RAY_CLUSTER:
            raise DrgError("Ray was imported too early to keep it on loopback; use a new process")
        yield box


@contextmanager
def local_ray(box: Sandbox, *, cpus: int, gpus: int, dashboard: bool) -> Iterator[str | None]:
    """Start Ray and connect to it. Yields the dashboard's address."""
    import ray

    hide_command_line()
    home = str(Path.home())
    try:
        with box.starting():
            context = ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                # Left unset, it is asked of Google's metadata address.
                resources={"TPU": 0},
                dashboard_host="127.0.0.1",
                # None, unlike True, lets the sweep go on if the dashboard cannot start.
                include_dashboard=None if dashboard else False,
                runtime_env={"env_vars": {"HOME": home}},
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(box.ray_folder),
            )
        yield context.dashboard_url or None
    finally:
        ray.shutdown()
