"""The files that the product cites exist at their versions, and hold the words of the names that cite them.

It reads the git repositories in `$UPSTREAM/sources/OWNER+NAME`, and passes over a citation of any other.
"""

import re
import subprocess
from functools import cache

import pytest

from tests.upstream.citations import FILES_OF_A_REPOSITORY, MARK, every_name, product_files

REGEX_SYNTAX = re.compile(r"\\\w|\[[^]]*\]|\(\?P<\w+>")
"""Escapes, character classes and the names of groups, whose letters are not upstream's words."""


@pytest.fixture(scope="module")
def read(upstream):
    """Return a function that gives the text of a citation's files, or None if its repository is not there."""
    folder = upstream.folder / "sources"
    if not any(folder.glob("*+*")):
        pytest.skip(f"{folder} holds no clone of a repository that the product cites; see CONTRIBUTING.md")

    @cache
    def text_of(citation):
        if citation.startswith("https://"):
            return None
        repository, version, paths = FILES_OF_A_REPOSITORY.fullmatch(citation).groups()
        git = ["git", "-C", folder / repository.replace("/", "+")]
        if subprocess.run([*git, "cat-file", "-e", f"{version}^{{commit}}"], capture_output=True).returncode:
            return None
        files = [f"{version}:{path}" for path in paths.split()]
        done = subprocess.run([*git, "show", *files], capture_output=True, text=True)
        return "" if done.returncode else done.stdout.lower()

    return text_of


def test_every_cited_file_exists(read):
    marks = [MARK.match(line) for path in product_files() for line in path.read_text().splitlines()]
    texts = {mark[2]: read(mark[2]) for mark in marks if mark and mark[1] == "Source"}
    assert any(texts.values())
    assert [citation for citation, text in texts.items() if text == ""] == []


def test_the_cited_files_hold_each_word_of_a_name(read):
    """Words are compared, because upstream builds many names and messages from parts."""
    lacking, names = {}, every_name()
    constants = {name.text for name in names if name.file.endswith(".py")}
    for name in names:
        if name.text in constants and not name.file.endswith(".py"):
            continue  # a chart repeats a constant, which has its own citation
        texts = [read(rest) if kind == "Source" else None for kind, rest in name.marks]
        if texts and None not in texts:
            words = re.findall(r"[a-z]{3,}", REGEX_SYNTAX.sub(" ", name.text).lower())
            if absent := [word for word in words if not any(word in text for text in texts)]:
                lacking[str(name)] = absent
    assert lacking == {}
