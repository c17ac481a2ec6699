"""Says what went wrong, as a page."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

import forkflow
from forkflow_console.dashboard.labels import in_words
from forkflow_console.dashboard.visit import Visit

_STATUSES = {
    forkflow.NotFound: 404,
    forkflow.DatabaseError: 503,
    forkflow.ForkRefused: 409,
    forkflow.ControlRefused: 409,
}
_TITLES = {
    401: "Not signed in",
    403: "Not allowed",
    404: "Not found",
    409: "Nothing was changed",
    500: "The dashboard hit a fault",
    503: "The database isn't available",
}


def status_of(error: forkflow.ForkflowError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def explain(visit: Visit, error: HTTPException | forkflow.ForkflowError) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status, message, headers = status_of(error), in_words(error), None
    response = visit.render("error.html", status=status, title=_TITLES.get(status, "That didn't work"), message=message)
    response.headers.update(headers or {})
    return response


async def no_such_page(visit: Visit) -> Response:
    raise HTTPException(404, "There is no page at this address.")
