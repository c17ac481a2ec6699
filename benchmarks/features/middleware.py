"""What middleware costs a worker."""

from benchmarks.rig import app
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import deployment
from benchmarks.rig.tables import Ratio

BILLS = 20_000


async def middleware(bench: Bench) -> None:
    """Each layer wraps every workflow and every step, and does nothing but set a context variable."""
    cases = {"None": "", "One layer": "def", "One async layer": "async", "Five layers": "def " * 5}
    ratios = [Ratio(f"{name} to none", name, ["None"]) for name in list(cases)[1:]]
    bills = [{}] * bench.scaled(BILLS)
    for _ in bench.repeats:
        for column, layers in cases.items():
            async with deployment(bench) as site:
                rate = await site.billing_rate(bills, **{app.MIDDLEWARE_VARIABLE: layers})
            bench.table("Per second, with middleware", *ratios).add("Run", column, rate)
