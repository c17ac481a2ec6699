"""Django and Forkflow share one database, so that one transaction can cover both."""

import os
import secrets

from psycopg.conninfo import conninfo_to_dict

FORKFLOW_DATABASE_URL = os.environ["FORKFLOW_DATABASE_URL"]

_options = conninfo_to_dict(FORKFLOW_DATABASE_URL)
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": _options.pop("dbname"), "OPTIONS": _options}
}

INSTALLED_APPS = ["examples.signups"]
ROOT_URLCONF = "examples.signups.views"
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
SECRET_KEY = secrets.token_urlsafe()  # this site signs nothing
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
