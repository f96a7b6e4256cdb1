"""This program is `ansible-playbook` with one more callback, which sends events to the launcher.

Ansible's own settings for callbacks would replace the user's, so the callback's folder is added to its loader.
"""

import sys

from aliquot.resources import ROOT

if __name__ == "__main__":
    from ansible.cli.playbook import main
    from ansible.plugins.loader import callback_loader

    callback_loader.add_directory(str(ROOT / "plugins" / "callback"))
    main(["ansible-playbook", *sys.argv[1:]])
