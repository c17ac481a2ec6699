"""leaves_doubt on the error of a library that Forkflow doesn't name, as a payment provider's SDK would be."""

import pytest
from starlette.exceptions import HTTPException

from forkflow.model.doubt import leaves_doubt


@pytest.mark.parametrize(("status", "expected"), [(500, True), (503, True), (408, True), (402, False), (429, False)])
def test_it_is_judged_by_its_http_status(status, expected):
    class OurError(Exception):
        status_code = status

    assert leaves_doubt(HTTPException(status)) is expected
    assert not leaves_doubt(HTTPException(status), not_applied=(HTTPException,))
    assert not leaves_doubt(OurError())
