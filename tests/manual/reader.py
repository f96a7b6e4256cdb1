"""Types the manual's commands as a new user would, in a fresh clone and with labs for the clusters."""

import os
import re
import subprocess
from contextlib import ExitStack

import yaml

from aliquot.resources import ROOT
from aliquot_lab.shapes import DEFAULT_NODES
from tests.deploy.support import running_site
from tests.manual.blocks import block

PLUMBING = ("aliquot_registry", "aliquot_registry_ca_file", "aliquot_platform")


class Reader(ExitStack):
    """A user who follows the manual. Closing it stops the labs that it has started."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.clone = folder, folder / "aliquot"
        subprocess.run(["git", "clone", "--quiet", ROOT, self.clone], check=True)
        self.path = [each for each in os.get_exec_path() if str(ROOT) not in each]
        self.settings = {"ANSIBLE_HOME": str(folder / "ansible"), "KUBECONFIG": str(folder / "kubeconfig")}

    def type(self, page, holding, *, only="", but=None, exits=(), naming=None):
        """Type a block's lines, those that match `only` and not `but`. `exits` are the codes that are not 0."""
        lines = re.findall(r"(?:.*\\\n)*.*\n", block(page, "sh", holding))
        script = "".join(
            line for line in lines if re.search(only, line) and not (but and re.search(but, line))
        )
        for placeholder, meant in (naming or {}).items():
            assert placeholder in script
            script = script.replace(placeholder, str(meant))
        assert script
        return self.shell(script, exits)

    def shell(self, script, exits=()):
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("PYT", "ANSIBLE", "MAKE"))
        }
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"trap 'echo \"EXIT $? from $BASH_COMMAND\" >&2' ERR\n{script}"],
            cwd=self.clone,
            env=inherited | self.settings | {"PATH": os.pathsep.join(self.path), "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        codes = [int(code) for code in re.findall(r"EXIT (\d+) from", done.stdout)]
        assert codes == list(exits), f"{script}\n{done.stdout[-4000:]}"
        assert "Traceback" not in done.stdout
        return done.stdout

    def activate(self):
        self.path.insert(0, str(self.clone / ".venv" / "bin"))

    def get_cluster(self, name, nodes=DEFAULT_NODES, **variables):
        """Start a lab, and make it the cluster `name` of the README's inventory, with contexts `name[-admin]`."""
        site = self.enter_context(running_site(self.folder / name, nodes=nodes))
        config = yaml.safe_load(site.lab.kubeconfig.read_text())
        config["contexts"] = [config["contexts"][0] | {"name": each} for each in (name, f"{name}-admin")]
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config | {"current-context": name}))
        self.path.insert(0, str(site.lab.bin))
        inventory = block("README.md", "yaml", "hosts.yml").replace("research", name)
        (self.clone / "hosts.yml").write_text(inventory)
        self.declare(name, **{key: site.base[key] for key in PLUMBING} | variables)
        return site

    def declare(self, name, **variables):
        path = self.clone / "host_vars" / f"{name}.yml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            yaml.safe_dump((yaml.safe_load(path.read_text()) if path.exists() else {}) | variables)
        )
