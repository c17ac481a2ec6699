"""Runs the `forkflow` command in this process, and copies the commands that it offers."""

import asyncio
import io
import json
import subprocess
from dataclasses import dataclass

import pytest

from forkflow_console.cli import run
from forkflow_workers import Worker
from tests.support import ended


def shell_words(line):
    """The arguments that a real shell would pass to `forkflow` for this line."""
    script = f"""forkflow() {{ printf '%s\\0' "$@"; }}\n{line}"""
    output = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    return output.decode().split("\0")[:-1]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        """Both streams, with each run of white space as one space."""
        return " ".join((self.out + self.err).split())

    def offers(self, *parts):
        lines = (line.strip() for line in (self.out + self.err).splitlines() if line.startswith(" "))
        return [line for line in lines if line.startswith("forkflow ") and all(part in line for part in parts)]

    def offer(self, *parts):
        (line,) = self.offers(*parts)
        return shell_words(line)


@pytest.fixture(name="cli")
def cli_fixture(url, capsys, monkeypatch):
    monkeypatch.setenv("FORKFLOW_DATABASE_URL", url)
    for name in ("COLUMNS", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)

    async def cli(*arguments, stdin=b"", code=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        ran = Ran(await asyncio.to_thread(run, list(map(str, arguments))), *capsys.readouterr())
        assert ran.code == code, ran.out + ran.err
        return ran

    return cli


async def bill_all(client, url, billing, customers):
    """Each workflow's id is its customer."""
    async with Worker(billing.app, url):
        handles = await client.start_many(billing.bill(name).options(id=name) for name in customers)
        await asyncio.gather(*map(ended, handles))
