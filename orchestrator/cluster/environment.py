"""The environment variables that keep Ray private and quiet. Ray reads many as it is imported."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

EVERYWHERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_GRAFANA_HOST": "DISABLED",
    # Under `uv run`, Ray would copy the working folder, patient files included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # The newer console output cannot be silenced, and stdout is for results.
    "RAY_AIR_NEW_OUTPUT": "0",
    # Tune's loggers would write every result, report text included, to disk.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # Tune would take its time over Ctrl-C, and then report success.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The store is the record, so Tune's own snapshots are wasted work.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    # The schedule decides how many trials are out at once.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",
}

LOOPBACK = {
    # Despite its name, this is the switch that binds Ray to 127.0.0.1, on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    # Setting a process's title would overwrite its environment, by which the janitor knows it.
    "SPT_NOENV": "1",
    # The dashboard's list of workers would be 15 seconds old, which is longer than many trials.
    "RAY_DASHBOARD_STATS_UPDATING_INTERVAL": "2",
    # Trials cannot use the workers that Ray starts in advance.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


def hide_command_line() -> None:
    """Ray copies it to its logs and dashboard, which will not do if `--db` has a password."""
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    if any("@" in argument or "password=" in argument for argument in sys.argv):
        setproctitle("drgctl")


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for a while."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
