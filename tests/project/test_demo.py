"""The billing demo, and the audit that it ends with."""

import re
import sys
from decimal import Decimal

import pytest

from examples.billing import audit
from examples.billing.customers import Customer


async def test_the_demo_recovers_everyone(processes):
    demo = await processes.start(sys.executable, "-m", "examples.billing.demo", "--customers", "280")
    assert await demo.wait() == 0, demo.output()
    assert "outage: 60 selected, 60 forked, 60 succeeded" in demo.output()
    assert "PAUSED: " in demo.output()
    assert re.search(r"Germany: \d+ selected, 40 forked, .*40 succeeded", demo.output())
    assert "   0 forks enqueued" in demo.output()
    assert "after verify asked the provider: charge DONE\n" in demo.output()
    assert "after shipping failed: charge UNDONE, refund DONE\n" in demo.output()
    assert "after a fork with no options: charge UNDONE, refund DONE, charge DONE\n" in demo.output()
    assert re.search(r"282 charges stand, .* and 1 more refunded", demo.output())


RIGHT = ("c1", "2026-12", Decimal("37.00"))


@pytest.mark.parametrize(
    "charges",
    [
        [],
        [RIGHT, RIGHT],
        [("c1", "2026-11", Decimal("37.00"))],
        [("c1", "2026-12", Decimal(3700))],
        [RIGHT, ("c2", "2026-12", Decimal(1))],
    ],
)
def test_the_audit_catches_a_wrong_ledger(charges):
    customers = [Customer("c1", "DE", 100)]
    assert audit.problems(customers, [RIGHT]) == []
    assert len(audit.problems(customers, charges)) == 1
