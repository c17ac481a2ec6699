"""The one task that waits for results on behalf of all callers."""

import pytest

from forkflow import NotFound


async def test_an_unexpected_error_reaches_the_callers_and_later_waits_work(client, monkeypatch):
    async def fail(*_, **__):
        raise RuntimeError("the driver broke")

    with monkeypatch.context() as patch:
        patch.setattr("forkflow.client.watcher.endings", fail)
        with pytest.raises(RuntimeError, match="the driver broke"):
            await client.handle("missing").result(timeout=30)
    with pytest.raises(NotFound):
        await client.handle("missing").result(timeout=30)
