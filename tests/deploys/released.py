"""The app that the pipeline deploys. RELEASE says how far its code has come, and VERSION is its hash."""

import os
from datetime import timedelta
from pathlib import Path

import forkflow

RELEASE, RENAMED_IN, MISFIT_IN = (int(os.environ.get(name, 0)) for name in ("RELEASE", "RENAMED_IN", "MISFIT_IN"))
PAUSE, TERM = timedelta(seconds=1.5), timedelta(days=30)

app = forkflow.App(os.environ.get("VERSION", "none"), adopt=True)


def note(line: str) -> None:
    with Path(os.environ["EFFECTS"]).open("a") as effects:
        effects.write(f"{line}\n")


@app.step(once_per="what", **({"name": "collect", "formerly": "charge"} if RELEASE >= RENAMED_IN else {}))
async def charge(what: str) -> int:
    note(what)
    return RELEASE  # a body that changes each time


@app.step(name=f"survey_{RELEASE}")
async def survey() -> None: ...


@app.step
async def check_fraud() -> None: ...


@app.workflow
async def order(id: str) -> bool:
    await charge(f"{id} deposit")
    began = await forkflow.now()
    await forkflow.sleep(PAUSE)
    await charge(f"{id} balance")
    return await forkflow.now() - began >= PAUSE


@app.workflow
async def subscription(id: str) -> None:
    await charge(f"{id} first")
    await forkflow.sleep(TERM)
    await survey()  # a step that no history has reached may change freely
    await charge(f"{id} renewal")


@app.workflow
async def loan(id: str) -> None:
    if RELEASE >= MISFIT_IN:
        await check_fraud()
    await charge(f"{id} first")
    await forkflow.sleep(TERM)
