"""A few hundred seeds of the model test, and proof that its judge can fail. `make edits` runs many more."""

import pytest

from tests.edits.rules import WITHOUT
from tests.edits.running import report, run_seeds

pytestmark = [
    pytest.mark.hypothesis,  # for its direct connection
    pytest.mark.filterwarnings("ignore:coroutine .* was never awaited"),  # tasks cancelled before they start
]


async def test_no_edit_or_remedy_repeats_an_effect_or_leads_nowhere(url):
    cases = await run_seeds(url, range(400))
    assert "\n\n".join(report(case) for case in cases if case.provider.faults) == ""
    assert sum(len(case.provider.payments) for case in cases) > 1000


@pytest.mark.parametrize("rule", WITHOUT)
async def test_the_judge_notices_when_a_rule_is_taken_out(url, rule):
    with WITHOUT[rule].patch():
        cases = await run_seeds(url, WITHOUT[rule].seeds)
    assert any(fault.startswith(WITHOUT[rule].fault) for case in cases for fault in case.provider.faults)
