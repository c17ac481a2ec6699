"""Forkflow as a user gets it: installed in an environment of its own, which can't see the checkout."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest

from tests.support import ROOT, until

PACKAGES = ["engine/forkflow", "workers/forkflow_workers", "console/forkflow_console"]
PIP_INSTALL = [
    "-m",
    "pip",
    "install",
    "--quiet",
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
    "--no-compile",
    "--ignore-installed",
]


def run(*command, cwd):
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=80)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Release"]):
        run(*git, *command, cwd=source)
    return f"forkflow[dashboard] @ git+{source.as_uri()}"


@pytest.fixture
def source(tmp_path):
    """The unpacked source distribution, so that what it leaves out is missed too."""
    run(sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", tmp_path, cwd=ROOT)
    (archive,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as contents:
        contents.extractall(tmp_path, filter="data")
    return tmp_path / archive.name.removesuffix(".tar.gz")


@pytest.mark.parametrize("package", [wheel, git_url])
async def test_an_installed_forkflow_runs_and_forks_a_users_program(
    package, source, tmp_path, empty_url, processes, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("FORKFLOW_DATABASE_URL", empty_url)
    project = tmp_path / "project"
    venv.create(project / "venv", symlinks=True)
    python, forkflow = project / "venv/bin/python", project / "venv/bin/forkflow"
    installed = Path(sysconfig.get_path("purelib", "venv", {"base": project / "venv"}))
    # This lends the dependencies, but not the editable Forkflow: a lent folder's own .pth files aren't read.
    (installed / "dependencies.pth").write_text(os.linesep.join(site.getsitepackages()))

    run(python, *PIP_INSTALL, package(source), cwd=project)
    shutil.rmtree(source)

    for folder in map(Path, PACKAGES):
        assert files_in(installed / folder.name) == files_in(ROOT / folder)
    assert list(installed.glob("forkflow-*.dist-info/licenses/LICENSE"))
    assert run(python, "-c", "import forkflow; print(forkflow.__file__)", cwd=project).startswith(str(installed))

    assert "forkflow_env" in run(python, "-m", "pytest", "--fixtures", cwd=project)

    shutil.copy(ROOT / "tests/user_program.py", project / "shop.py")
    worker = await processes.start("sh", "-c", 'cd "$0" && exec "$@"', project, forkflow, "worker", "shop:app")
    await until(lambda: "Worker started" in worker.output() or worker.returncode is not None)
    assert worker.returncode is None, worker.output()
    assert run(python, "shop.py", cwd=project) == "paid 12.50 ['price']\n"
