"""The HTTP side. It has no authentication, and a real confirmation link would carry a secret."""

from functools import cache

from django.conf import settings
from django.db import connection, transaction
from django.forms import modelform_factory
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_POST

import forkflow
from examples.signups.models import Account
from examples.signups.workflows import welcome

AccountForm = modelform_factory(Account, fields=["email"])


@cache
def client() -> forkflow.SyncClient:
    """One for all threads. A process that forks from this one gets connections of its own."""
    return forkflow.connect_sync(settings.FORKFLOW_DATABASE_URL)


@require_POST
def sign_up(request: HttpRequest) -> JsonResponse:
    if not (form := AccountForm(request.POST)).is_valid():
        return JsonResponse(form.errors, status=400)
    # One transaction: there is never an account without its workflow, or a workflow without its account.
    with transaction.atomic():
        account = form.save()
        client().start(welcome(account.pk), id=account.workflow_id, connection=connection)
    return JsonResponse({"id": account.pk}, status=201)


@require_POST
def confirm(request: HttpRequest, id: int) -> JsonResponse:
    account = get_object_or_404(Account, pk=id)
    handle = client().handle(account.workflow_id, welcome).latest()
    handle.send("confirmed", key="confirmed")  # the key makes a double click one message
    try:
        is_in_time = handle.result(timeout=20)
    except forkflow.ResultTimeout:
        return JsonResponse({"credits": account.credits}, status=202)
    account.refresh_from_db()
    return JsonResponse({"credits": account.credits}, status=200 if is_in_time else 410)


urlpatterns = [path("accounts", sign_up), path("accounts/<int:id>/confirm", confirm)]
