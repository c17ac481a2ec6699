"""Starting, watching and stopping the server's processes.

They inherit locks on the data folder and the socket folder, so the server runs exactly as long as those
are locked. A pid file can't tell us that: it outlasts a reboot, and its pid may be reused or a zombie's.
"""

import os
import shlex
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from forkflow.errors import LocalDatabaseError
from forkflow.local.account import Account
from forkflow.local.locks import is_locked, locked
from forkflow.local.sockets import FOLDER_PREFIX, Address, socket_folder

PATIENCE_SECONDS = 120
POLL_SECONDS = 0.01
LOG_TAIL_LINES = 15


@dataclass(frozen=True)
class PidFile:
    """PostgreSQL's postmaster.pid, which it fills in as it starts, or the like file beside its socket."""

    pid: int
    address: Address
    ready: bool

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            lines = path.read_text(errors="replace").split("\n") + [""] * 7
        except FileNotFoundError:
            return None
        pid, _data, _started, port, folder, _host, _memory, state = lines[:8]
        return cls(int(pid), Address(folder, port), state.strip() == "ready") if pid.isdecimal() else None


class Postmaster:
    """The server of one data folder. Whoever launches or stops it holds the lock on the home."""

    def __init__(self, data: Path, log: Path) -> None:
        self.data = data
        self.log = log
        self.sockets = socket_folder(data)
        self._pid_file = data / "postmaster.pid"

    def is_running(self) -> bool:
        return is_locked(self.data)

    def process(self) -> PidFile | None:
        return PidFile.read(self._pid_file) if self.is_running() else None

    def comes_up(self) -> bool:
        """Wait until the server takes connections (True) or none of its processes is left (False)."""
        self._wait("start", lambda: not self.is_running() or self._is_ready())
        return self.is_running()

    def launch(self, binaries: Path, account: Account, settings: Mapping[str, str]) -> None:
        self._clear_sockets()
        self._clear_pid_file()
        options = shlex.join(f"--{name}={value}" for name, value in settings.items())
        self.log.touch(mode=0o600)
        log_start = self.log.stat().st_size
        with locked(self.data) as data, locked(self.sockets) as sockets, self.log.open("ab") as log:
            pgdata = account.path_to(self.data, data)
            account.run(
                [binaries / "pg_ctl", "start", "--no-wait", "--silent", "-D", pgdata, "-o", options],
                inherit=[data, sockets],
                output=log,
            )
        if not self.comes_up():
            raise LocalDatabaseError(
                f"The local database didn't start:\n{self._log_tail(log_start)}\n"
                f"Fix that and try again, or move {self.data} away to start with an empty database. "
                f"The whole log is {self.log}."
            )

    def stop(self, *, crash: bool) -> bool:
        self._wait("write its pid file", lambda: not self.is_running() or self.process() is not None)
        if (process := self.process()) is None:
            return False
        self._end(process, signal.SIGQUIT if crash else signal.SIGINT, self.data)
        return True

    def _is_ready(self) -> bool:
        process = self.process()
        if process is None or not process.ready:
            return False
        if not process.address.socket.exists():
            raise LocalDatabaseError(
                f"The local database is running, but its socket {process.address.socket} is gone. "
                "Run `forkflow db stop` and try again."
            )
        return process.address.answers()

    def _clear_sockets(self) -> None:
        # A server whose home was deleted under it lingers, and would take our socket with it when it went.
        for lock_file in self.sockets.glob(".s.PGSQL.*.lock"):
            if is_locked(self.sockets) and (orphan := PidFile.read(lock_file)):
                self._end(orphan, signal.SIGQUIT, self.sockets)
            lock_file.unlink(missing_ok=True)
        self._wait("release its socket", lambda: not is_locked(self.sockets))

    def _clear_pid_file(self) -> None:
        # A server started by hand holds no lock of ours, so PostgreSQL must judge its pid file.
        left = PidFile.read(self._pid_file)
        if left is None or not left.address.folder or left.address.folder.startswith(FOLDER_PREFIX):
            self._pid_file.unlink(missing_ok=True)

    def _end(self, process: PidFile, how: signal.Signals, folder_held: Path) -> None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, how)
        self._wait("stop", lambda: not is_locked(folder_held))

    def _wait(self, action: str, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise LocalDatabaseError(
                    f"The local database didn't {action} within {PATIENCE_SECONDS} s:\n{self._log_tail()}\n"
                    f"Try again if it is still at work. The whole log is {self.log}."
                )
            time.sleep(POLL_SECONDS)

    def _log_tail(self, start: int = 0) -> str:
        with self.log.open(errors="replace") as log:
            log.seek(start)
            return "".join(log.readlines()[-LOG_TAIL_LINES:]).strip()
