import asyncio

import pytest
import uvloop

import forkflow
from forkflow.replay import asyncio_internals


@pytest.mark.parametrize("loop_class", [asyncio.SelectorEventLoop, uvloop.Loop])
def test_every_probe_holds_on_this_python(loop_class):
    with asyncio.Runner(loop_factory=loop_class) as runner:
        probes = runner.run(asyncio_internals._try_probes())
    assert set(probes.values()) == {True}


async def test_a_python_that_breaks_a_probe_is_refused_before_anything_is_replayed(monkeypatch, tmp_path):
    def renamed(future, result):
        future.set_result(result)

    asyncio_internals.self_check.cache_clear()
    monkeypatch.setattr(asyncio.futures, "_set_result_unless_cancelled", renamed)
    with pytest.raises(forkflow.ForkflowError, match=r"can't recognise asyncio\.sleep"):
        await forkflow.check_replay(forkflow.App(), tmp_path / "never read")
