"""Builds the manual as a searchable site with Zensical. `make docs` runs it.

The pages are written to be read as plain files, so they link to examples, charts and schemas outside docs/.
Zensical serves only one folder. This copies the README and everything that it leads to into one, at the same paths.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from aliquot.resources import ROOT

HOME, INDEX = Path("README.md"), Path("docs/README.md")
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


def linked_files(root: Path) -> set[Path]:
    """Return every file that a reader can reach from the README, and raise if a link leads to none."""
    found, unread = {HOME}, [HOME]
    while unread:
        page = root / unread.pop()
        for link in LOCAL_LINK.findall(page.read_text()):
            target = (page.parent / link).resolve()
            if not target.is_file():  # Zensical itself checks only the links to pages
                raise FileNotFoundError(f"{page.relative_to(root)} links to {link}, which is not a file.")
            if (path := target.relative_to(root)) not in found:
                found.add(path)
                if path.suffix == ".md":
                    unread.append(path)
    return found


def navigation(text: str, level: int = 2) -> Iterator[dict[str, Any]]:
    """Yield the site's menu: a section for each heading of the index, with the pages of the table below it."""
    rows, *sections = re.split(rf"^{'#' * level} ", text, flags=re.MULTILINE)
    for title, link in re.findall(r"^\| \[(.+?)\]\((.+?)\)", rows, re.MULTILINE):
        yield {title: link.removeprefix("../") if link.startswith("../") else f"docs/{link}"}
    for section in sections:
        heading, _, body = section.partition("\n")
        yield {heading: list(navigation(body, level + 1))}


def for_python_markdown(text: str) -> str:
    """Return a page with no backslash before a pipe in a table's code. GitHub needs one, and Zensical prints it."""
    return "".join(
        re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), line) if line.startswith("|") else line
        for line in text.splitlines(keepends=True)
    )


def configuration(root: Path) -> dict[str, Any]:
    """Return Zensical's settings."""
    as_on_github = {"object": "pymdownx.slugs.slugify", "kwds": {"case": "lower"}}
    return {
        "site_name": "aliquot",
        "docs_dir": "source",
        "site_dir": "site",
        "use_directory_urls": False,
        "nav": [{"Home": str(HOME)}, {"Contents": str(INDEX)}, *navigation((root / INDEX).read_text())],
        # By default the theme loads its fonts from Google.
        "theme": {"font": False, "features": ["content.code.copy", "navigation.footer", "search.highlight"]},
        "markdown_extensions": [
            "tables",
            "pymdownx.highlight",
            "pymdownx.superfences",
            {"toc": {"permalink": True, "slugify": as_on_github}},
        ],
        "validation": {"invalid_links": True, "invalid_link_anchors": True},
    }


def build(root: Path, folder: Path) -> int:
    """Write the site to `folder`/site, and return an exit code that is not 0 if an anchor is broken."""
    shutil.rmtree(folder / "source", ignore_errors=True)
    for path in linked_files(root):
        copy = folder / "source" / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".md":
            copy.write_text(for_python_markdown((root / path).read_text()))
        else:
            shutil.copy(root / path, copy)
    (folder / "mkdocs.yml").write_text(yaml.safe_dump(configuration(root)))
    return subprocess.run(["zensical", "build", "--clean", "--strict"], cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(build(ROOT, ROOT / "build" / "manual"))
