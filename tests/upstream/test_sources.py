"""Every name or message of upstream's that the product matches on has its source beside it, and one definition."""

import re
from collections import defaultdict

import pytest

from tests.upstream.citations import FILES_OF_A_REPOSITORY, MARK, ROOT, every_name, names_in, product_files

CITATION = "# Source: example/project@v1.2.3 pkg/names.go\n"


@pytest.fixture(scope="module")
def names():
    return every_name()


def test_every_name_of_upstreams_has_a_source(names):
    """A chart cannot import a constant, so there a name may instead be spelt exactly as a cited one is."""
    cited = {name.text for name in names if name.marks}
    bare = [
        name for name in names if not name.marks and (name.file.endswith(".py") or name.text not in cited)
    ]
    assert list(map(str, bare)) == [], "CONTRIBUTING.md says how to cite a source"


def test_no_label_variable_or_object_name_is_spelt_in_two_modules(names):
    files = defaultdict(set)
    for name in names:
        # The probe runs alone in a pod, and can import nothing of the product.
        if (
            name.is_identifier
            and name.file.endswith(".py")
            and not name.file.startswith("conformance/probe/")
        ):
            files[name.text].add(name.file)
    assert {text: sorted(found) for text, found in files.items() if len(found) > 1} == {}


def test_no_version_of_a_component_is_written_outside_upstream():
    """KAI and the fractioning operator are at v0, and the GPU Operator's versions start with the year."""
    version = re.compile(r'"v(0|2\d)\.\d+(\.\d+)?"')
    files = [path for path in product_files() if path.suffix == ".py" and version.search(path.read_text())]
    assert {path.parent for path in files} == {ROOT / "src/aliquot/upstream"}


def test_every_citation_names_a_repository_a_fixed_version_and_files():
    marks = [MARK.match(line) for path in product_files() for line in path.read_text().splitlines()]
    cited = [mark[2] for mark in marks if mark and mark[1] == "Source" and not mark[2].startswith("https://")]
    assert cited
    assert [text for text in cited if not FILES_OF_A_REPOSITORY.fullmatch(text)] == []


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("a.py", 'labels.get("nvidia.com/gpu.invented")'),
        ("a.py", 'WANTED = "kai-invented"'),
        ("a.py", 'env.get("NVIDIA_INVENTED")'),
        ("a.py", 'objects.holds(config, "Invented")'),
        ("a.py", 'condition.get("reason") in ("Invented", 1)'),
        ("a.py", '"some words" in message'),
        ("a.py", 're.search(r"some \\S+ words", message)'),
        ("a.yaml", "  example.io/invented: x"),
        ("a.sh", 'echo "$NVIDIA_INVENTED"'),
    ],
)
def test_a_name_is_found_and_is_covered_only_by_the_citation_of_its_paragraph(file, code):
    def covered(text):
        return [bool(name.marks) for name in names_in(file, text)]

    assert covered(code) == [False]
    assert covered(CITATION + code) == [True]
    assert covered(f"{CITATION}\n{code}") == [False]
