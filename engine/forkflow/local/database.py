"""The local database as its callers see it. Every call blocks, so async code makes it in a thread."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from forkflow.errors import LocalDatabaseError
from forkflow.local.account import Account
from forkflow.local.binaries import find_binaries
from forkflow.local.cluster import create_cluster, major_version
from forkflow.local.locks import locked
from forkflow.local.postmaster import Postmaster
from forkflow.local.sockets import Address, secure_socket_folder

HOME_MODE = 0o711  # for a home that we make: the server's account may pass through, and no more


@dataclass(frozen=True)
class LocalStatus:
    """The state of a local database.

    Attributes:
        running: Whether its server runs.
        data: Its data folder.
        major_version: The version of PostgreSQL that made that folder, or None before the first start.
        pid: The server's process id.
        url: Where the server listens, or will once it is started.
    """

    running: bool
    data: Path
    major_version: int | None
    pid: int | None
    url: str


class LocalDatabase:
    """A private PostgreSQL. Its methods raise `LocalDatabaseError` if it can't be installed, started or stopped.

    Args:
        home: Its folder. The default is FORKFLOW_HOME, or else the user's data folder.
        settings: PostgreSQL settings that override Forkflow's whenever this object starts the server.
    """

    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, settings: Mapping[str, str] | None = None
    ) -> None:
        chosen = home or os.environ.get("FORKFLOW_HOME") or platformdirs.user_data_path("forkflow")
        self.home = Path(chosen).expanduser().resolve()
        self._postmaster = Postmaster(data=self.home / "postgres", log=self.home / "postgres.log")
        self._settings = {
            "listen_addresses": "",
            "port": "5432",
            "unix_socket_directories": str(self._postmaster.sockets),
            "fsync": "on",
            "synchronous_commit": "on",
            **(settings or {}),
        }

    @property
    def url(self) -> str:
        """Where the server listens, or will once it is started."""
        with self._explaining_os_errors():
            process = self._postmaster.process()
        if process and process.ready:
            return process.address.url
        return Address(self._settings["unix_socket_directories"], self._settings["port"]).url

    def start(self) -> str:
        """Install, initialise and start the server as needed, and return its URL. It outlives the caller."""
        server = self._postmaster
        with self._explaining_os_errors():
            self.home.mkdir(HOME_MODE, parents=True, exist_ok=True)
            with locked(self.home):
                account = Account.for_data(server.data)
                secure_socket_folder(server.sockets, account)
                if not server.comes_up():
                    major = major_version(server.data)
                    binaries = find_binaries(account, major)
                    if major is None:
                        create_cluster(server.data, binaries, account)
                    server.launch(binaries, account, self._settings)
                return self.url

    def stop(self, *, crash: bool = False) -> bool:
        """Shut the server down, with no checkpoint if `crash`. False if it wasn't running."""
        with self._explaining_os_errors():
            if not self.home.exists():
                return False
            with locked(self.home):
                return self._postmaster.stop(crash=crash)

    def status(self) -> LocalStatus:
        """Look, without starting or creating anything."""
        with self._explaining_os_errors():
            process = self._postmaster.process()
            return LocalStatus(
                running=process is not None,
                data=self._postmaster.data,
                major_version=major_version(self._postmaster.data),
                pid=process.pid if process else None,
                url=self.url,
            )

    @contextmanager
    def _explaining_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LocalDatabaseError(
                f"The local database in {self.home} can't be used: {error}. "
                "Fix that, or set FORKFLOW_HOME to another folder."
            ) from error


@contextmanager
def temporary_database(settings: Mapping[str, str] | None = None) -> Iterator[LocalDatabase]:
    """A started `LocalDatabase` with these `settings` in a fresh folder, stopped and deleted on exit.

    Example:
        ```python
        with temporary_database() as database:
            print(database.url)
        ```
    """
    with TemporaryDirectory(prefix="forkflow-home-") as home:
        Path(home).chmod(HOME_MODE)
        database = LocalDatabase(home, settings=settings)
        try:
            database.start()
            yield database
        finally:
            database.stop(crash=True)  # nothing here is worth a checkpoint
            shutil.rmtree(database._postmaster.sockets, ignore_errors=True)
