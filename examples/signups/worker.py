"""What `forkflow worker examples.signups.worker:app` runs. Django must be set up before its models are imported."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "examples.signups.settings")
django.setup()

from examples.signups.workflows import app as app  # noqa: E402
