"""The account that runs the server: the caller's own, unless the caller is root, whom PostgreSQL refuses."""

import os
import pwd
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from forkflow.errors import LocalDatabaseError


def is_root() -> bool:
    return os.geteuid() == 0


def caller_name() -> str:
    """The name that peer authentication sees, whatever $USER says."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise LocalDatabaseError(
            f"User id {os.geteuid()} has no name, and PostgreSQL needs one. Run as a user in /etc/passwd."
        ) from None


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    @classmethod
    def for_data(cls, data: Path) -> Self:
        if not is_root():
            return cls(os.geteuid(), os.getegid())
        if data.exists():
            owner = data.stat()
            if owner.st_uid == 0:
                raise LocalDatabaseError(
                    f"{data} belongs to root, and PostgreSQL refuses to run as root. "
                    "Give the folder to an unprivileged account, with `chown -R nobody` for example."
                )
            return cls(owner.st_uid, owner.st_gid)
        for name in ("postgres", "nobody"):
            with suppress(KeyError):
                entry = pwd.getpwnam(name)
                return cls(entry.pw_uid, entry.pw_gid)
        raise LocalDatabaseError(
            "PostgreSQL refuses to run as root, and there is no `postgres` or `nobody` account. Create one."
        )

    def take(self, folder: Path) -> None:
        """Become the owner of a folder that we made."""
        if is_root():
            os.chown(folder, self.uid, self.gid, follow_symlinks=False)

    def path_to(self, folder: Path, descriptor: int) -> str:
        """A name for `folder` that works in a child that inherits `descriptor`."""
        if sys.platform == "linux":
            # This passes over ancestors that the account may not enter, such as /root.
            return f"/proc/self/fd/{descriptor}"
        if self.run(["test", "-w", folder]).returncode:
            raise LocalDatabaseError(
                f"The server runs as user id {self.uid}, which can't reach {folder}. "
                "Set FORKFLOW_HOME to a folder that it can reach, or don't run as root."
            )
        return str(folder)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        inherit: Sequence[int] = (),
        output: IO[bytes] | int = subprocess.PIPE,
    ) -> subprocess.CompletedProcess[str]:
        """Run a program as this account, apart from the caller's terminal, locale and PG* variables."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd="/",
            env=environment | {"LC_ALL": "C"},
            pass_fds=inherit,
            start_new_session=True,
            user=self.uid if is_root() else None,
            group=self.gid if is_root() else None,
            extra_groups=[] if is_root() else None,
        )
