"""The pages of the manual that each role's and each chart's README leads to."""

import os
from pathlib import Path

from aliquot.resources import ROOT

TITLES = {
    "admitter": "Running admission in the cluster",
    "checks": "Checks",
    "conformance": "Conformance",
    "deploying": "Deploying",
    "existing-clusters": "Existing clusters",
    "installing": "Installing",
    "modes": "Choosing a mode",
    "nightly": "Nightly runs",
    "platforms": "Platforms",
    "pools": "Pools",
    "preflight": "Preflight rules",
    "queues": "Queues",
    "rehearsals": "Rehearsals",
    "reports": "Reports",
    "upgrades": "Upgrades",
    "usage": "GPU memory use",
    "variables": "Variables",
    "verdict": "What `conformant` promises",
}
PAGES = {
    "conformance": ("conformance", "verdict", "checks", "reports"),
    "gpu_fractioning": ("modes", "deploying"),
    "gpu_operator": ("deploying", "upgrades", "platforms"),
    "gpu_pools": ("pools",),
    "hami_isolator": ("modes", "queues", "deploying"),
    "kai_scheduler": ("deploying", "modes", "upgrades"),
    "preflight": ("preflight", "deploying"),
    "rehearsal": ("rehearsals",),
    "sharing_mode": ("modes", "deploying"),
    "survey": ("existing-clusters",),
    "tenancy": ("queues",),
    "unchanged": ("deploying",),
    "uninstall": ("deploying",),
    "gpu-conformance": ("conformance", "nightly", "admitter", "usage"),
    "gpu-pools": ("pools",),
    "gpu-tenancy": ("queues",),
}
"""A page is named by its file's stem, so it can move between the folders of docs/."""


def link(page: str, start: Path) -> str:
    """Return a Markdown link from the folder `start` to a page."""
    (path,) = ROOT.glob(f"docs/*/{page}.md")
    return f"[{TITLES[page]}]({os.path.relpath(path, start)})"


def further_reading(folder: Path) -> str:
    """Return the last section of the README in a role's or a chart's folder."""
    return "## See also\n\n" + "".join(f"- {link(page, folder)}\n" for page in PAGES[folder.name])
