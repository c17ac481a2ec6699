"""What needs a real process: questions on a terminal, Ctrl-C, pipes, completion and start-up."""

import os
import pty
import shlex
import sys
from contextlib import asynccontextmanager, suppress

from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import FORKFLOW, until
from tests.terminal import bill_all

COMMAND = shlex.join(FORKFLOW)
# Opening a terminal by name makes it the controlling one of a session that has none, so Ctrl-C and /dev/tty work.
ON_TERMINAL = 'exec <>"$0" >&0 2>&0; exec bash -c "$1"'


class Terminal:
    def __init__(self, keyboard):
        self._keyboard, self._seen = keyboard, b""

    def screen(self):
        with suppress(BlockingIOError):
            while data := os.read(self._keyboard, 65536):
                self._seen += data
        return self._seen.decode(errors="replace")

    async def answer(self, prompt, keys):
        await until(lambda: prompt in self.screen())
        os.write(self._keyboard, keys)

    async def exit_code(self):
        await until(lambda: self.screen() and self.process.returncode is not None)
        assert "Traceback" not in self.screen()
        return self.process.returncode


@asynccontextmanager
async def on_terminal(processes, url, line):
    keyboard, device = pty.openpty()
    os.set_blocking(keyboard, False)
    terminal = Terminal(keyboard)
    try:
        environment = {"FORKFLOW_DATABASE_URL": url, "TERM": "xterm", "COLUMNS": "100"}
        terminal.process = await processes.start("bash", "-c", ON_TERMINAL, os.ttyname(device), line, **environment)
        yield terminal
    finally:
        os.close(keyboard)
        os.close(device)


async def test_only_a_yes_goes_ahead(processes, client, url):
    await client.start(Call("job"), id="a")
    for keys, code in [(b"\n", 4), (b"\x03", 130)]:
        async with on_terminal(processes, url, f"{COMMAND} cancel --workflow job") as terminal:
            await terminal.answer("Cancel 1 workflow? [y/N]", keys)
            assert await terminal.exit_code() == code
    assert (await client.get("a")).status == "PENDING"

    async with on_terminal(processes, url, f"echo a | {COMMAND} cancel --ids-from -") as terminal:
        await terminal.answer("[y/N]", b"Y\n")
        assert await terminal.exit_code() == 0
    assert (await client.get("a")).status == "CANCELLED"


async def test_ctrl_c_detaches_from_a_bulk_fork(processes, client, url):
    await bill_all(client, url, Billing(broken=["charge"]), "abc")
    async with on_terminal(processes, url, f"{COMMAND} fork --unrecovered") as terminal:
        await terminal.answer("Fork 3 workflows? [y/N]", b"y\n")
        await terminal.answer("0/3  3 under way", b"\x03")
        assert await terminal.exit_code() == 130
        (info,) = [info async for info in client.recoveries()]
        assert f"forkflow recoveries watch {info.id}" in terminal.screen()
        assert "━" in terminal.screen()
        assert terminal.screen().rfind("\x1b[?25h") > terminal.screen().rfind("\x1b[?25l")  # the cursor is back

    async with Worker(Billing().app, url):
        await client.recovery(info.id).finished()
    assert await client.count(Filter(status="SUCCESS")) == 3


async def test_a_closed_pipe_ends_it_quietly(processes, client, url):
    await client.start_many(Call("job").options(id=f"{number:0100}") for number in range(3000))
    script = "".join(f"{COMMAND} list {flag} | head -n 0; echo ${{PIPESTATUS[0]}}\n" for flag in ("--json", "--all"))
    process = await processes.start("bash", "-c", script, FORKFLOW_DATABASE_URL=url)
    await process.wait()
    assert process.output() == "141\n141\n"


async def test_bash_completes_commands_and_flags(processes):
    script = f"""
        eval "$({COMMAND} completion bash)"
        completer=$(complete -p forkflow | sed -E 's/.*-F ([^ ]+).*/\\1/')
        for COMP_LINE in 'forkflow fai' 'forkflow recoveries wa' 'forkflow fork --from-s' 'forkflow list --ids'; do
            read -ra COMP_WORDS <<< "$COMP_LINE"
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) COMP_POINT=${{#COMP_LINE}}
            $completer 2> /dev/null
            echo "${{COMPREPLY[@]}}"
        done
    """
    process = await processes.start("bash", "-c", script)
    await process.wait()
    assert process.output().splitlines() == ["failures", "watch", "--from-step", "--ids-from"]


async def test_help_loads_no_heavy_library(processes):
    program = """if True:
        import sys
        from forkflow_console.cli import cli, run
        assert run(["--help"]) == 0
        for name in cli:
            assert name.startswith("-") or run([name, "--help"]) == 0
        heavy = {"forkflow", "forkflow_workers", "asyncpg", "pydantic", "structlog", "uvloop", "starlette", "jinja2"}
        print("Loaded:", sorted(heavy & sys.modules.keys()))
    """
    process = await processes.start(sys.executable, "-c", program)
    await process.wait()
    assert "--from-step" in process.output()
    assert process.output().endswith("Loaded: []\n")
