"""What gunicorn serves."""

import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "examples.signups.settings")
application = get_wsgi_application()

from examples.signups.views import client  # noqa: E402

client()  # so that a wrong URL shows at start-up, and not in the first request
