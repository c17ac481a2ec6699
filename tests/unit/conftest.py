"""These tests need no database, and `make unit` runs them in seconds."""

import pytest


@pytest.fixture(scope="session")
def server_url():
    pytest.fail("A test that needs a database belongs in another folder.")
