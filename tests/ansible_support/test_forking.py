"""What loading the plugins changes in ansible-playbook's process."""

import os
import subprocess
import sys

import pytest

from aliquot.ansible_support.forking import POLL_SECONDS

PROGRAM = (
    "import aliquot.ansible_support.action, ansible.constants as c; print(c.DEFAULT_INTERNAL_POLL_INTERVAL)"
)


@pytest.mark.parametrize(
    ("setting", "expected"), [("", POLL_SECONDS), ("internal_poll_interval = 0.001", 0.001)]
)
def test_ansible_polls_less_often_unless_the_user_has_chosen(tmp_path, setting, expected):
    (config := tmp_path / "ansible.cfg").write_text(f"[defaults]\n{setting}\n")
    environment = os.environ | {"ANSIBLE_CONFIG": str(config), "ANSIBLE_HOME": str(tmp_path)}
    assert float(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)) == expected
