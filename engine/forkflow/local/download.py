"""A script that installs a package of conda-forge's: `download.py SPECIFICATION PREFIX`."""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


async def install(specification: str, prefix: Path) -> None:
    import rattler  # from the `local` extra

    records = await rattler.solve(["conda-forge"], [specification], virtual_packages=rattler.VirtualPackage.detect())
    prefix.mkdir()
    # Files linked from rattler's shared cache would keep whatever permissions they have there.
    with TemporaryDirectory(dir=prefix) as packages:
        await rattler.install(records, prefix, cache_dir=Path(packages), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
