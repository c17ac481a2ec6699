"""Where the server listens: a Unix socket in a private folder."""

import hashlib
import os
import socket
import stat
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from forkflow.errors import LocalDatabaseError
from forkflow.local.account import Account, caller_name

# A socket's path has room for about 100 bytes, so it can't be in the home. Nor can it depend on TMPDIR,
# which may be long and differs between the processes that share the server.
FOLDER_PREFIX = "/tmp/forkflow-"


@dataclass(frozen=True)
class Address:
    folder: str
    port: str

    @property
    def socket(self) -> Path:
        return Path(self.folder, f".s.PGSQL.{self.port}")

    @property
    def url(self) -> str:
        # Clients would take whatever is left out from PG* variables.
        role = quote(caller_name(), safe="")
        return f"postgresql://{role}@/postgres?host={quote(self.folder)}&port={self.port}&sslmode=disable"

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self.socket)) == 0


def socket_folder(data: Path) -> Path:
    return Path(FOLDER_PREFIX + hashlib.sha256(bytes(data)).hexdigest()[:16])


def secure_socket_folder(folder: Path, account: Account) -> None:
    """Make the folder. Its name is predictable, so refuse one that somebody else could have prepared."""
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (account.uid, os.geteuid()) or found.st_mode & 0o077:
        raise LocalDatabaseError(
            f"{folder} is meant for the server's socket, but isn't a private folder of user id "
            f"{account.uid}. Remove it, or set FORKFLOW_HOME to another folder."
        )
    account.take(folder)
