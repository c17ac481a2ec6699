"""Between what people type or read and Forkflow's objects. The command line and the dashboard share it.

Fields are (name, text) pairs, as flags and query strings both are. A name may repeat.
"""

from forkflow_console.text.fields import FieldError, Fields, nearest, parse_integer, read_field
from forkflow_console.text.filters import FILTER_FIELDS, filter_from_fields, filter_to_fields
from forkflow_console.text.forks import (
    CONTROL_FIELDS,
    FORK_FIELDS,
    blank_result,
    blanks,
    by_step,
    fork_options_from_fields,
    fork_options_to_fields,
    is_assignable,
    suits_many,
)
from forkflow_console.text.formats import (
    format_age,
    format_count,
    format_duration,
    format_rate,
    format_size,
    format_time,
    format_value,
    shorten,
    visible,
)
from forkflow_console.text.times import parse_duration, parse_rate, parse_time
from forkflow_console.text.values import parse_mapping, parse_value

__all__ = [
    "CONTROL_FIELDS",
    "FILTER_FIELDS",
    "FORK_FIELDS",
    "FieldError",
    "Fields",
    "blank_result",
    "blanks",
    "by_step",
    "filter_from_fields",
    "filter_to_fields",
    "fork_options_from_fields",
    "fork_options_to_fields",
    "format_age",
    "format_count",
    "format_duration",
    "format_rate",
    "format_size",
    "format_time",
    "format_value",
    "is_assignable",
    "nearest",
    "parse_duration",
    "parse_integer",
    "parse_mapping",
    "parse_rate",
    "parse_time",
    "parse_value",
    "read_field",
    "shorten",
    "suits_many",
    "visible",
]
