"""One run at a time may write a folder.

A run announces itself with a file and only then looks for others, so of two runs at least one sees
the other. That needs no atomic operation, and so holds on object stores. The file is rewritten as
a heartbeat, which tells a crashed run from a live one without comparing clocks.
"""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress

import psutil

from cardume.errors import CardumeError, InputError
from cardume.io.storage.base import Storage
from cardume.progress import log

HEARTBEAT_SECONDS = 1.0
SILENT_BEATS = 20  # after which a run on another machine counts as crashed
_SUFFIX = ".claim"


class OutputLock:
    """One run's lock on an output.

    `folder` holds the lock files and scratch folders of all runs. `output` names the output in
    error messages.
    """

    def __init__(self, storage: Storage, folder: str, output: str) -> None:
        self._storage = storage
        self._folder = folder
        self._output = output
        self.name = f"run-{time.time_ns():020d}-{uuid.uuid4().hex[:8]}"
        self.path = f"{folder}/{self.name}{_SUFFIX}"
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._keep_beating, daemon=True)

    def acquire(self) -> bool:
        """Become the only writer, delete what other runs left, and return whether there was any."""
        try:
            self._beat()
        except FileNotFoundError:  # a run that was ending removed the folder under us
            self._beat()
        self._heartbeat.start()
        names = sorted(self._storage.names(self._folder))
        others = [name for name in names if name.startswith("run-") and self.name not in name]
        for name in others:
            if name.endswith(_SUFFIX):
                self._wait_for(name)
        # Lock files go first, so that a stalled run fails `confirm` before it loses any file.
        for name in sorted(others, key=lambda name: not name.endswith(_SUFFIX)):
            self._storage.delete(f"{self._folder}/{name}")
        return bool(others)

    def confirm(self) -> None:
        """Raise if another run took this one for crashed."""
        if not self._storage.exists(self.path):
            raise CardumeError(f"another run took over {self._output} while this one was stalled")

    def release(self) -> None:
        """Stop the heartbeat, and delete the lock file."""
        self._released.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        self._storage.delete(self.path)

    def _beat(self) -> None:
        """Write the lock file with a new timestamp."""
        state = {"machine": _machine(), "pid": os.getpid(), "beat": time.time_ns()}
        self._storage.write(self.path, json.dumps(state).encode())

    def _keep_beating(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # a missed beat is harmless, and the run reports real faults
                if self._storage.exists(self.path):
                    self._beat()

    def _wait_for(self, name: str) -> None:
        """Return when the run with this lock file has withdrawn or died. Raise if it is alive."""
        # Of two runs that start together, the later gives way first.
        patience = 2 if name < self.name else 8
        beats = set()
        for attempt in range(4 * SILENT_BEATS):
            try:
                state = json.loads(self._storage.read(f"{self._folder}/{name}"))
            except FileNotFoundError:
                return
            except (OSError, ValueError):  # caught while it was being rewritten
                state = None
            if state and state["machine"] == _machine() and not psutil.pid_exists(state["pid"]):
                return
            if state:
                beats.add(state["beat"])
            if len(beats) >= patience:
                raise InputError(f"another run is writing {self._output}; wait for it to end")
            if attempt == 8 and len(beats) < 2:
                log.info("waiting to see whether an earlier run on this output is still alive")
            time.sleep(HEARTBEAT_SECONDS / 4)


def _machine() -> str:
    """Return a name for the space in which process ids are unique.

    The host name is not enough, because containers may share one.
    """
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return f"{socket.gethostname()} {uuid.getnode():x} {namespace}"
