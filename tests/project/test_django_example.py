"""The Django site, under real gunicorn with threads."""

import asyncio
import os
import re
import signal
import sys

import httpx
import pytest

from tests.support import until


@pytest.mark.parametrize("options", [(), ("--preload",)], ids=["threads", "preloading"])
async def test_each_account_is_welcomed_once(processes, url, client, sql, tmp_path, options):
    site = await processes.start(
        *(sys.executable, "-m", "examples.signups", "--port", "0", "--timeout", "0", *options),
        FORKFLOW_DATABASE_URL=url,
        HOME=str(tmp_path),  # gunicorn puts a control socket there
        XDG_RUNTIME_DIR=str(tmp_path),
    )

    def workers():
        return re.findall(r"Booting worker with pid: (\d+)", site.output())

    await until(lambda: len(workers()) == 2 or site.returncode is not None, timeout=80)
    assert site.returncode is None, site.output()
    address = re.search(r"Listening at: (\S+)", site.output())[1]
    async with httpx.AsyncClient(
        base_url=address, timeout=60, trust_env=False, headers={"Connection": "close"}
    ) as http:

        async def sign_up_and_confirm(number):
            id = (await http.post("/accounts", data={"email": f"{number}@example.com"})).raise_for_status().json()["id"]
            for _ in range(2):
                while (confirmed := await http.post(f"/accounts/{id}/confirm")).status_code == 202:
                    pass
                assert confirmed.raise_for_status().json() == {"credits": 100}

        await asyncio.gather(*map(sign_up_and_confirm, range(12)))
        for pid in workers():  # their successors are forked from the same parent
            os.kill(int(pid), signal.SIGKILL)
        await until(lambda: len(workers()) == 4)
        await asyncio.gather(*map(sign_up_and_confirm, range(12, 16)))
        assert sorted(map(int, re.findall(r"To: (\d+)@", site.output()))) == list(range(16))

        assert (await http.post("/accounts", data={"email": "no address"})).status_code == 400
        # A request whose commit fails, after the start, leaves no workflow.
        await sql.execute("""
            DELETE FROM signups_account;
            ALTER TABLE signups_account ADD UNIQUE (credits) DEFERRABLE INITIALLY DEFERRED;
            INSERT INTO signups_account (email, credits) VALUES ('first@example.com', 0)
        """)
        assert (await http.post("/accounts", data={"email": "second@example.com"})).status_code == 500
    assert await client.count() == 16
