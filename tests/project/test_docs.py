"""A Python block in the docs that is followed by a text block is a program, and that is what it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.store.test_access import GRANTS
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def examples(page):
    """A program whose block imports nothing continues the block before it."""
    found = re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)
    for number, (program, output) in enumerate(found):
        if output:
            beginning = "" if "import " in program else found[number - 1][0]
            yield pytest.param(beginning + program, output, id=f"{page.stem}-{number}")


QUERIES = [query for page in PAGES for query in blocks("sql", page)]
EXAMPLES = [example for page in PAGES for example in examples(page)]


@pytest.mark.parametrize(("program", "output"), EXAMPLES)
def test_an_example_prints_what_the_docs_say(url, monkeypatch, program, output):
    monkeypatch.setenv("FORKFLOW_DATABASE_URL", url)
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, output), ran.stderr


async def test_the_quickstart_goes_as_it_says(url, processes, tmp_path):
    page = ROOT / "docs/quickstart.md"
    (tmp_path / "billing.py").write_text(*blocks("python", page))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    async def start(command):
        script = f'cd "$0" && {command}'
        return await processes.start("sh", "-c", script, tmp_path, PATH=path, FORKFLOW_DATABASE_URL=url)

    (worker, _), *commands = re.findall(r"\$ (.*)\n([^$]*)", "".join(blocks("console", page)))
    await start(worker)
    for command, shown in commands:
        process = await start(command)
        await process.wait()
        for line in shown.splitlines():
            assert " ".join(line.split()) in " ".join(process.output().split()), command


def test_the_grants_are_those_that_are_tested():
    for_workers, _ = blocks("pgsql", ROOT / "docs/production.md")
    assert for_workers.splitlines() == [f"GRANT {grant.format(schema='forkflow')} TO billing;" for grant in GRANTS]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), path


def test_the_architecture_names_files_that_exist():
    folders = [ROOT, ROOT / "engine/forkflow", ROOT / "workers/forkflow_workers"]
    paths = re.findall(r"`(\w+/[\w/.]+)`", prose(ROOT / "docs/architecture.md"))
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) - {ROOT / path for path, _ in links(ROOT / "README.md")} == set()


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
async def test_a_query_fits_the_views(sql, query):
    assert await sql.fetch(query) == []
