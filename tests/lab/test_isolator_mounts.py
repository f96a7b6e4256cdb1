"""The rig runs the isolator's pod edits in an image that has only the standard library."""

import subprocess
import sys

from aliquot.resources import ROOT


def test_the_module_imports_nothing_that_the_rigs_image_lacks():
    script = (
        "import sys, aliquot_lab.standins.isolator_mounts\n"
        "print(*(name for name in sys.modules if name.count('.') == 2 and name.startswith('aliquot_lab')))"
    )
    command = [sys.executable, "-S", "-c", script]
    done = subprocess.run(command, cwd=ROOT / "src", capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == {
        "aliquot_lab.kube.kinds",
        "aliquot_lab.kube.objects",
        "aliquot_lab.standins.isolator_mounts",
    }
