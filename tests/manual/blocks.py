"""The fenced blocks of the README and the manual."""

import re

from aliquot.resources import ROOT

TUTORIAL = "docs/start/first-hour.md"
PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    "docs/README.md",
    *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/*/*.md")),
]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [
        "".join(re.findall(r"^\$ (.*\n)", text, re.MULTILINE)) if language == "console" else text
        for language, text in found
        if language in languages
    ]


def block(page, language, holding):
    """The one block of a page that holds these words."""
    languages = ("sh", "console") if language == "sh" else (language,)
    (found,) = [text for text in blocks(page, *languages) if holding in text]
    return found
