"""The templates' environment. Whatever they print is escaped, and its hidden characters are spelled out."""

import secrets
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import forkflow
from forkflow_console import text
from forkflow_console.dashboard import labels
from forkflow_console.dashboard.figures import values
from forkflow_console.dashboard.figures.remedies import ways
from forkflow_console.planning import corrected_fields
from forkflow_console.text import states


def _as_text(value: object) -> object:
    return text.visible(value, keep="\n\t") if isinstance(value, str) and not isinstance(value, Markup) else value


def _number(count: int, cap: int | None = None) -> str:
    """`cap` is where the counting stopped."""
    return f"{count:,}+" if cap is not None and count >= cap else f"{count:,}"


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    age=text.format_age,
    counted=text.format_count,
    duration=text.format_duration,
    in_words=labels.in_words,
    label=labels.label_of,
    moment=text.format_time,
    number=_number,
    one_line=text.format_value,
    query=urlencode,
    rate=text.format_rate,
    shorten=text.shorten,
    size=text.format_size,
    visible=text.visible,
)
templates.tests.update(folded=lambda value: isinstance(value, forkflow.Folded))
templates.globals.update(
    nonce=secrets.token_urlsafe,
    values=values,
    states=states,
    ways=ways,
    corrected_fields=corrected_fields,
    Filter=forkflow.Filter,
)
