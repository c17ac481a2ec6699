"""A new account gets one email, and its credits if it confirms within a week."""

from datetime import timedelta

from django.core.mail import send_mail
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import F

import forkflow
from examples.signups.models import Account

app = forkflow.App(version="v1")


@app.step(once_per="account")
def send_welcome(account: int) -> None:
    """A plain `def` runs in a thread, where the ORM works as it does in a view."""
    send_mail("Welcome", f"Confirm at /accounts/{account}/confirm", None, [Account.objects.get(pk=account).email])


@app.transaction
def grant_credits(_: BaseDatabaseWrapper, account: int, credits: int) -> None:
    """The ORM's writes commit with the checkpoint, so no crash or fork adds the credits twice."""
    Account.objects.filter(pk=account).update(credits=F("credits") + credits)


@app.workflow
async def welcome(account: int) -> bool:
    await send_welcome(account)
    try:
        await forkflow.receive("confirmed", timeout=timedelta(weeks=1))
    except TimeoutError:
        return False
    await grant_credits(account, 100)
    return True
