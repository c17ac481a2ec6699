import sys

import pytest

from tests.limit_trials import TRIALS


@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", TRIALS)
async def test_a_limit_admits_its_most_and_refuses_far_more_within_caps_on_memory_and_time(url, processes, name):
    process = await processes.start(sys.executable, "-m", "tests.limit_trials", name, url)
    assert await process.wait() == 0, process.output()
