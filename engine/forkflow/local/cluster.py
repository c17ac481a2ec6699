"""Making the data folder, which is either whole or absent."""

import os
import shutil
from pathlib import Path
from tempfile import mkdtemp

from forkflow.errors import LocalDatabaseError
from forkflow.local.account import Account, caller_name
from forkflow.local.locks import locked

DRAFT_PREFIX = ".postgres-draft-"


def major_version(data: Path) -> int | None:
    """The version that made the data, or None if there is no data yet."""
    version_file = data / "PG_VERSION"
    try:
        return int(version_file.read_text())
    except FileNotFoundError:
        return None
    except ValueError:
        raise LocalDatabaseError(
            f"{version_file} is damaged. Restore it, or move {data} away to start with an empty database."
        ) from None


def create_cluster(data: Path, binaries: Path, account: Account) -> None:
    """Run initdb in a draft folder, and rename that to `data` once it is complete."""
    for abandoned in data.parent.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    draft = Path(mkdtemp(prefix=DRAFT_PREFIX, dir=data.parent))
    account.take(draft)
    with locked(draft) as descriptor:
        initdb = account.run(
            [
                binaries / "initdb",
                f"--pgdata={account.path_to(draft, descriptor)}",
                f"--username={caller_name()}",
                "--auth-local=peer",
                "--auth-host=trust",  # loopback only, and only for a caller who sets listen_addresses
                "--encoding=UTF8",
                "--locale=C",
            ],
            inherit=[descriptor],
        )
        if initdb.returncode:
            raise LocalDatabaseError(
                f"initdb couldn't create {data}:\n{initdb.stdout.strip()}\n"
                "Fix that and try again, or set FORKFLOW_HOME to another folder."
            )
        draft.rename(data)
        os.fsync(descriptor)
