"""The app, in a process where Django is set up."""

from tests.connections.app import app as app
from tests.connections.libraries import set_up_django

set_up_django()
