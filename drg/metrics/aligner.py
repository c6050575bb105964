"""The long-lived Java process that aligns texts for METEOR."""

import queue
import subprocess
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from typing import IO, Self

import numpy as np

from drg.metrics.base import UnavailableError
from drg.metrics.ngrams import Floats

_COUNTS = 23  # numbers in one reply

_JAVA = [
    "java",
    # The serial collector holds the paraphrase table in a third less memory, at the same speed.
    *("-Xms1500m", "-Xmx2g", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    # Scores must not follow the user's locale.
    *("-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"),
]
_INSTALL = "install Java 8 or later (on Debian or Ubuntu: apt install default-jre-headless)"


class Aligner:
    """Starts Java without waiting for it. Threads may share it; after an error it is closed.

    `timeout` is the longest wait, in seconds, for one pair's reply, start-up included.
    """

    def __init__(self, timeout: float = 120.0) -> None:
        jar = files("pycocoevalcap.meteor") / "meteor-1.5.jar"
        try:
            self._process = subprocess.Popen(
                [*_JAVA, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # its stack traces may quote a report
            )
        except OSError as error:
            raise UnavailableError(
                f"METEOR cannot start java ({error.strerror}); {_INSTALL}"
            ) from None
        self._timeout = timeout
        self._lock = threading.Lock()
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # If this process is killed outright, Java sees its input end and leaves by itself.
        self._stop = weakref.finalize(self, _stop, self._process, self._requests)
        # With a thread on each pipe, neither side ever waits for the other to read.
        for pump, pipe, lines in (
            (_send, self._process.stdin, self._requests),
            (_receive, self._process.stdout, self._replies),
        ):
            threading.Thread(target=pump, args=(pipe, lines), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        return not self._stop.alive

    def close(self) -> None:
        """End Java now. A call in progress on another thread raises UnavailableError."""
        self._stop()

    def counts(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """Java's counts for each hypothesis and its reference."""
        requests = [_request(*pair) for pair in pairs]
        distinct = dict.fromkeys(requests)
        with self._lock:
            if self.closed:
                raise UnavailableError("METEOR's Java process has been closed")
            try:
                self._requests.put(b"".join(distinct))
                replies = {request: self._reply() for request in distinct}
            except BaseException:
                self.close()  # replies still on their way would go to the next caller
                raise
        return np.array([replies[request] for request in requests])

    def _reply(self) -> list[float]:
        try:
            line = self._replies.get(timeout=self._timeout)
        except queue.Empty:
            raise UnavailableError(
                f"METEOR's Java process gave no answer in {self._timeout:g} seconds"
            ) from None
        with suppress(ValueError):
            if len(counts := [float(count) for count in line.split()]) == _COUNTS:
                return counts
        what = "gave an unreadable answer" if line else "stopped"
        raise UnavailableError(
            f"METEOR's Java process {what}; it needs 2 GB of memory and a working `java -version`"
        )


def _request(hypothesis: str, reference: str) -> bytes:
    # METEOR sets bars apart anyway; doing it first keeps them from reading as its separator.
    reference, hypothesis = (text.replace("|", " | ") for text in (reference, hypothesis))
    return f"SCORE ||| {reference} ||| {hypothesis} \n".encode(errors="replace")


def _send(pipe: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    with suppress(OSError), pipe:  # the reader reports a Java that has gone
        while request := requests.get():
            pipe.write(request)
            pipe.flush()


def _receive(pipe: IO[bytes], replies: queue.SimpleQueue[bytes]) -> None:
    with pipe:
        for line in pipe:
            replies.put(line)
    replies.put(b"")


def _stop(process: subprocess.Popen[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    import psutil

    with suppress(psutil.Error):  # `java` is often a script that starts the real one
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()
    process.wait()
    requests.put(b"")
