"""Reading what people type and save, and spelling it back."""

import dataclasses
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkflow import Filter, InvalidArgument, Rate, Remedy
from forkflow_console import text
from forkflow_console.options import Selection
from forkflow_console.terminal.flags import quote, spell
from forkflow_console.terminal.id_files import read_ids
from forkflow_console.views.remedies import remedy_flags
from tests.terminal import shell_words


def test_every_field_of_a_filter_has_a_flag_and_survives_as_text():
    moment = datetime(2026, 12, 31, 9, 30, 0, 123456, UTC)
    filter = Filter(
        **dict.fromkeys(("workflow", "version", "queue", "key", "ids", "failed_step"), ("a,b", "007")),
        **dict.fromkeys(("parent", "id_prefix"), " x=1 "),
        **dict.fromkeys(("error", "recovery", "forked_in"), "x=1"),
        **dict.fromkeys(("created_after", "created_before", "finished_after", "finished_before"), moment),
        **{name: {"a.b": {"price": Decimal("1.50")}} for name in ("attributes", "input", "step_result")},
        status=["error", "cancelled"],
        skip_reason="live",
        superseded=False,
        unrecovered=True,
        cause="00000000000000ff",
    )
    fields = text.filter_to_fields(filter)
    assert text.filter_from_fields(fields) == filter
    names = {field.name for field in dataclasses.fields(Filter)}
    assert names == set(dict(fields)) == vars(Selection()).keys() - {"ids_from", "id_column"}
    with pytest.raises(InvalidArgument, match="selects nothing"):
        text.filter_to_fields(Filter(ids=[]))


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


def test_times(in_berlin):
    assert text.parse_time("2026-12-31") == datetime(2026, 12, 30, 23, tzinfo=UTC)
    assert text.parse_time("2026-12-31 09:30") == datetime(2026, 12, 31, 8, 30, tzinfo=UTC)
    assert text.parse_time("2026-12-31 09:30:00+00") == text.parse_time("2026-12-31T09:30:00Z")
    before = datetime.now(UTC)
    assert before <= text.parse_time("1h30m ago") + timedelta(minutes=90) <= datetime.now(UTC)


@pytest.mark.parametrize(
    "wrong", ["", "30", "-2h", "2M", "01/02/2026", "2026-13-01", "999999999999w", "0001-01-01T00:00+05:00"]
)
def test_unclear_times_are_refused(wrong):
    with pytest.raises(InvalidArgument):
        text.parse_time(wrong)


def test_values_keep_their_spelling():
    typed = ["a=007", "b=1e5", "c=12.50", "d=42", 'e="42"', "f.g=true", "f.h=x=y", "i=", "j=123456789012345678901234"]
    assert text.parse_mapping(typed) == {
        "a": "007",
        "b": "1e5",
        "c": "12.50",
        "d": 42,
        "e": "42",
        "f": {"g": True, "h": "x=y"},
        "i": "",
        "j": "123456789012345678901234",
    }
    with pytest.raises(InvalidArgument, match="twice"):
        text.parse_mapping(["a=1", "a=2"])


def test_short_formats():
    durations = [0.0004, 0.012, 0.9999, 3.44, 59.6, 302, 3601, 2 * 86_400 + 3 * 3600 + 5]
    assert list(map(text.format_duration, durations)) == ["<1ms", "12ms", "1s", "3.4s", "1m", "5m 2s", "1h", "2d 3h"]
    now = datetime.now(UTC)
    assert [text.format_age(now + timedelta(seconds=ahead), now) for ahead in (-310, 0, 7200)] == [
        "5m ago",
        "just now",
        "in 2h",
    ]
    for rate in (Rate(50), Rate(100, 60), Rate(20, 90)):
        assert text.parse_rate(text.format_rate(rate)) == rate


@settings(max_examples=25)
@given(
    st.lists(
        st.text(st.sampled_from("a1~=:/-'\"\\$!*{,} \n\x1b\u202eé") | st.characters(min_codepoint=1, codec="utf-8")),
        min_size=20,
    )
)
def test_a_shell_reads_quoted_words_back(words):
    words += ["a=~", "~", "a=b:~"]
    line = " ".join(["forkflow", *map(quote, words)])
    assert line.isprintable()
    assert shell_words(line) == words


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"discard": ["a b", "it's"]}, "--discard 'a b' --discard 'it'\\''s'"),
        ({"from_step": 0, "trust_checkpoints": True, "cancel": False}, "--from-step 0 --trust-checkpoints"),
        ({"undone": [3], "allow_new": ["pay"], "version": None}, "--undone 3 --allow-new pay"),
        ({"results": {4: ..., "a": 1}}, "--set-result '{\"a\":1}' --set-result 4=<result>"),
        ({"results": {"a.b": ...}}, "--set-result '{\"a.b\":'<result>'}'"),
        ({"input": {"a": ..., "b": "x"}}, '--set-input \'{"b":"x"}\' --unset-input a'),
    ],
)
def test_a_remedy_is_spelled_as_flags(options, expected):
    assert " ".join(map(spell, remedy_flags(Remedy(options, "")))) == expected


PSQL = ' input    |  id  \n----------+------\n "x" y    | 007\n {"a": 1} | a,b\n(2 rows)\n\n'


@pytest.mark.parametrize(
    ("content", "column", "passed_over"),
    [
        (b"007\na,b\n", None, []),
        (b'\xef\xbb\xbf 007 \r\n\r\n"a,b"\r\n007', None, []),
        (b'ID\r007\r"a,b"\r', None, []),
        (b'note,id\n"two\nlines",007\n,\nx,"a,b"\nTotal,\n', None, [6]),
        (b"sep=;\nReport; March\n\nName;Id\nM\xfcller;007\nName;Id\nB;a,b\n", None, [2]),
        (b'id\tworkflow id\n1\t="007"\n2\ta,b\n', "Workflow ID", []),
        (b"status|id\nERROR|007\nERROR|a,b\n(2 rows)\n", None, []),
        (b" id  \n-----\n 007\n a,b\n(2 rows)\n", None, []),
        (PSQL.encode(), None, []),
        (b"id,result\n007," + b"x" * 200_000 + b'\n"a,b",\n', None, []),
    ],
    ids=["plain", "windows", "mac", "csv", "excel", "tabs", "psql-unaligned", "psql-one", "psql", "huge"],
)
def test_files_of_ids(tmp_path, content, column, passed_over):
    (file := tmp_path / "ids").write_bytes(content)
    found = read_ids(str(file), column)
    assert (found.ids, found.lines_without_id) == (["007", "a,b"], passed_over)


def test_an_id_named_id_hides_no_others(tmp_path):
    (file := tmp_path / "ids").write_text("a\nid\nb\n")
    assert read_ids(str(file), None).ids == ["a", "id", "b"]


@pytest.mark.parametrize(
    ("content", "column", "complaint"),
    [
        (b"", None, "holds none"),
        (b"id,name\n", None, "holds none"),
        ("id\n007\n".encode("utf-16"), None, "CSV UTF-8"),
        (b"007\nM\xfcller\n", None, "line 2 isn't in UTF-8"),
        (b"name,workflow_id\na,b\n", "workflowid", "Did you mean 'workflow_id'"),
        (b"id,ID\na,b\n", None, "several columns"),
        (b"name,id\nDoe, J,007\n", None, "line 2 has more cells"),
        (b'name,id\na,1\n"b,2\nc,3\n', None, "line 3 isn't valid CSV"),
    ],
)
def test_doubtful_files_of_ids_are_refused(tmp_path, content, column, complaint):
    (file := tmp_path / "ids").write_bytes(content)
    with pytest.raises(InvalidArgument, match=complaint):
        read_ids(str(file), column)
