"""The versions and hardware that a result depends on."""

import os
import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.rig.bench import Bench


async def describe(bench: Bench) -> dict[str, dict[str, Any]]:
    distributions = [name for engine in bench.engines() for name in engine.DISTRIBUTIONS] + ["uvloop"]
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in distributions},
        "postgresql": await bench.server.settings_in_effect(),
        "hardware": {
            "system": platform.platform(),
            "processor": _processor(),
            "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
            "memory_gib": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30, 1),
        },
        "options": asdict(bench.options),
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())
