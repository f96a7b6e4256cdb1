"""The wheel, a git URL and the collection's archive, each installed in a clean environment and used elsewhere."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from aliquot.resources import ROOT
from aliquot_lab import binaries, lifecycle

pytestmark = pytest.mark.soak

NEWER_PYTHON = "3.13.9"
GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@dataclass
class Environment:
    """A virtual environment, used from an empty folder."""

    folder: Path

    def run(self, program, *arguments):
        clean = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "ANSIBLE"))}
        path = [
            str(self.folder / "venv/bin"),
            *(each for each in os.get_exec_path() if str(ROOT) not in each),
        ]
        settings = {
            "PATH": os.pathsep.join(path),
            "ANSIBLE_HOME": str(self.folder / "ansible"),
            "LC_ALL": "C.UTF-8",
        }
        return run(
            self.folder / "venv/bin" / program,
            *arguments,
            cwd=self.folder / "elsewhere",
            env=clean | settings,
        )

    def pip(self, *arguments):
        return self.run("pip", "--disable-pip-version-check", *arguments)

    def installed_files(self):
        """With their hashes."""
        (record,) = self.folder.glob("venv/lib/*/site-packages/aliquot-*.dist-info/RECORD")
        return {line for line in record.read_text().splitlines() if ".dist-info/" not in line}

    def documented(self, kind):
        return set(json.loads(self.run("ansible-doc", "--list", "--json", f"--type={kind}", "aliquot.gpu")))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, with the wheel and the collection built from it in dist/."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for step in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message=source"]):
        run(*GIT, *step, cwd=folder)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", ".", cwd=folder)
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    run(
        sys.executable,
        "-m",
        "ansible",
        "galaxy",
        "collection",
        "build",
        "--output-path=dist",
        cwd=folder,
        env=environment,
    )
    return folder


@pytest.fixture(scope="module", params=["oldest", "newest"])
def environment(request, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "elsewhere").mkdir()
    is_oldest = request.param == "oldest"
    python = sys.executable if is_oldest else binaries.conda_prefix("python", NEWER_PYTHON) / "bin/python3"
    run(python, "-m", "venv", "venv", cwd=folder)
    environment = Environment(folder)
    (wheel,) = source.glob("dist/*.whl")
    environment.pip(
        "install",
        "--no-compile",
        f"{wheel}[lab]",
        "ansible-core==2.19.*" if is_oldest else "ansible-core>2.20",
    )
    return environment


def test_the_wheel_runs_the_demo_and_documents_every_role_and_plugin(environment):
    report = json.loads(environment.run("aliquot", "demo", "--json"))
    assert (report["verdict"], report["scope"]["enforcement_proved"]) == ("conformant", True)
    assert environment.documented("role") == {
        f"aliquot.gpu.{each.name}" for each in (ROOT / "roles").iterdir()
    }
    plugins = {f"aliquot.gpu.{each.stem}" for each in (ROOT / "plugins/action").glob("*.py")}
    assert environment.documented("module") == plugins
    assert "The gate to wait for" in environment.run("ansible-doc", "aliquot.gpu.gate")


def test_a_git_url_installs_the_same_files_and_the_collection_works_without_them(environment, source):
    from_wheel = {line for line in environment.installed_files() if ".pyc," not in line}
    environment.pip("uninstall", "--yes", "aliquot")
    environment.pip("install", "--no-compile", f"git+file://{source}")
    assert environment.installed_files() == from_wheel

    with lifecycle.running(environment.folder / "lab") as lab:
        site = ("ansible-playbook", "-i", lab.inventory, "aliquot.gpu.site")
        assert "changed=0" not in environment.run(*site)

        environment.pip("uninstall", "--yes", "aliquot")
        for leftover in environment.folder.glob("venv/lib/*/site-packages/*"):
            if leftover.name in ("aliquot", "ansible_collections"):
                shutil.rmtree(leftover)
        environment.run("ansible-galaxy", "collection", "install", "--offline", *source.glob("dist/*.tar.gz"))
        assert "changed=0" in environment.run(*site)
        assert "changed=0" not in environment.run(
            *site, "--extra-vars", '{"aliquot_queues": [{"name": "new"}]}'
        )


def test_galaxy_importer_takes_the_archive(source, tmp_path):
    """It pins its own ansible-lint, so it gets an environment of its own."""
    (tmp_path / "elsewhere").mkdir()
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    environment = Environment(tmp_path)
    environment.pip("install", "--no-compile", "galaxy-importer")

    environment.run("python", "-m", "galaxy_importer.main", *source.glob("dist/*.tar.gz"))

    result = json.loads((tmp_path / "elsewhere/importer_result.json").read_text())
    documented = {each["content_name"] for each in result["docs_blob"]["contents"] if each["readme_file"]}
    assert documented == {each.name for each in (ROOT / "roles").iterdir()}
