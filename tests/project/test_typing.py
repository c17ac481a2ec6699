"""Arguments and results keep their types through the decorators and handles, for both type checkers."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT

USAGE = ROOT / "tests" / "typing_cases" / "usage.py"


def run(*command):
    ran = subprocess.run([sys.executable, "-m", *command, USAGE], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stdout + ran.stderr
    return ran.stdout


def mypy():
    found = map(json.loads, run("mypy", "--output=json", "--follow-imports=silent").splitlines())
    return {each["line"]: each["message"] for each in found if each["severity"] == "error"}


def pyright():
    # With --outputjson, its launcher doesn't look online for a newer release.
    found = json.loads(run("pyright", "--outputjson", "--pythonpath", sys.executable))["generalDiagnostics"]
    return {each["range"]["start"]["line"] + 1: each["message"] for each in found if each["severity"] == "error"}


@pytest.mark.timeout(300)  # with a cold cache, mypy reads all our dependencies
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_exactly_the_wrong_uses_are_flagged(checker):
    lines = dict(enumerate(USAGE.read_text().splitlines(), 1))
    wrong = {number for number, line in lines.items() if line.endswith("# wrong")}
    flagged = checker()
    assert {lines[number]: flagged[number] for number in flagged.keys() - wrong} == {}
    assert [lines[number] for number in wrong - flagged.keys()] == []
