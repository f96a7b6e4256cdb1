"""Values files are read, printed and passed on as the real Helm 3 and 4 read them.

Each test gives Helm all of its generated cases in one file, so that Helm runs only once or twice.
"""

import base64
import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aliquot.errors import InputError
from aliquot.helm.manifests import parse_manifests
from aliquot.util import helm_yaml
from aliquot.util.yamlfiles import parse_values
from aliquot_lab import binaries
from tests.strategies import seeded

WORDS = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "~", "nan", "inf", "=", "<<", "t"]
KNOWN = [
    *(spelling(word) for word in WORDS for spelling in (str.lower, str.upper, str.title)),
    *["yEs", "1e3", "1E+3", "1.e3", ".5", "-.5e-3", "._5", ".5_0", ".5__0", "0x_", "0b_", "0o17", "0O17", "017"],
    *["089", "0X1f", "0b-1", "-0b11", "+0x10", "1_000", "_1", "12:30", "1:2.5", "2026-01-01", "1.10", "1.", "-0"],
    *["2026-01-01T00:00:00Z", "1e400", "1e-400", "9" * 5000, "0x" + "f" * 5000, "0" * 5000 + "7", "1e21", "٣"],
    *(f"{sign}{form(2**bits + step)}" for sign in ("", "+", "-") for form in (str, hex, oct)
      for bits in (53, 63, 64) for step in (-1, 0, 1)),
]  # fmt: skip
ODD_CHARACTERS = "\u2028\u2029\x85\x7f\x9f\ufeff\ufffe\xa0\x00\x1b\t\r\n é😀\"'\\#:-|{*&!%@`"

pieces = st.sampled_from(["0", "0x", "0b", "0o", "1", "7", "9", "e", "E", "f", "_", ".", "-", "+", ":3"])
spellings = st.lists(pieces, min_size=1, max_size=6).map("".join).filter(lambda text: text != "-")
texts = st.text(ODD_CHARACTERS + "ab1", max_size=6) | spellings


def examples(strategy, count):
    found = []

    @settings(seeded, max_examples=count)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


@pytest.fixture(scope="module")
def plain_scalars():
    return [*KNOWN, *examples(spellings, 400)]


@pytest.fixture(scope="module")
def data(plain_scalars):
    numbers = st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False)
    generated = examples(
        st.dictionaries(texts, texts | numbers | st.lists(texts, max_size=2), max_size=3), 100
    )
    around = [f"a {each} b{each}" for each in ODD_CHARACTERS]
    keys = {each: each for each in plain_scalars if len(each) < 100}
    return {"cases": [*generated, *around, *plain_scalars, keys]}


@pytest.fixture(scope="module", params=[3, 4])
def helm_reads(request, tmp_path_factory):
    """Return a function that gives the values which Helm makes of a file's text."""
    chart = tmp_path_factory.mktemp("chart")
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 1.0.0}")
    (chart / "templates").mkdir()
    (chart / "templates" / "echo.yaml").write_text("kind: Echo\nread: {{ mustToJson .Values | b64enc }}\n")
    command = [binaries.helm(request.param), "template", "echo", chart, "--values=-"]

    def read(text):
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(base64.b64decode(done.stdout.split(b"read: ")[1]))

    return read


def we_read(text):
    (document,) = parse_values(text, Path("values.yaml"))
    return helm_yaml.rounded(helm_yaml.as_json(document))


def differences(cases, ours, helms):
    """Return the cases that differ. To Python 1 equals True, so booleans are told apart."""
    return [
        (case, one, other)
        for case, one, other in zip(cases, ours, helms, strict=True)
        if one != other or isinstance(one, bool) != isinstance(other, bool)
    ]


def test_scalars_without_quotes(helm_reads, plain_scalars):
    text = "cases:\n" + "".join(f"- {each}\n" for each in plain_scalars)
    helms = helm_reads(text)["cases"]
    assert not differences(plain_scalars, we_read(text)["cases"], helms)
    rendered = parse_manifests(f"kind: Echo\n{text}")[0]["cases"]
    assert not differences(plain_scalars, helm_yaml.rounded(rendered), helms)
    assert {type(each) for each in helms} == {str, int, float, bool, type(None)}


def test_keys_without_quotes(helm_reads, plain_scalars):
    def is_exact(text):  # Helm refuses a key that is null or huge, and rounds a fraction to 32 bits
        meaning = helm_yaml.read_scalar(text)
        return (
            meaning is not None
            and text != "<<"
            and ((len(text) < 7 and "e" not in text.lower()) or meaning == text)
        )

    keys = [each for each in plain_scalars if len(each) < 100 and is_exact(each)]
    text = "cases:\n" + "".join(f"- {each}: x\n" for each in keys)
    assert not differences(keys, we_read(text)["cases"], helm_reads(text)["cases"])


def test_quotes_blocks_anchors_and_merges(helm_reads):
    forms = [
        "'n'",
        '"1e3"',
        "!!str 12",
        "!!float 1",
        "|\n  y\n",
        ">-\n  a\n\n  b",
        '"\\u2028\\x85"',
        "a\n  b",
    ]
    forms += ["&one {a: n, b: [y, 0o7]}", "*one", "&two {<<: *one, a: 1}", "{<<: [*two, {c: 1e1}]}", "[a: 1]"]
    text = "cases:\n" + "".join(f"- {each}\n" for each in forms)
    assert not differences(forms, we_read(text)["cases"], helm_reads(text)["cases"])


@pytest.mark.parametrize("write", [helm_yaml.as_input, helm_yaml.dump])
def test_what_we_write_is_what_helm_records(helm_reads, data, write):
    """Otherwise the release would differ from the inventory for ever."""
    values = helm_yaml.rounded(data)
    assert not differences(values["cases"], values["cases"], helm_reads(write(values))["cases"])
    assert we_read(write(values)) == values


@pytest.mark.parametrize("length", [4095, 4096])
def test_input_of_the_size_of_helms_buffer_arrives(helm_reads, length):
    values = {"a": "x" * (length - len('{"a": ""}'))}
    assert helm_reads(helm_yaml.as_input(values)) == values


@pytest.mark.parametrize("scalar", ["-.Inf", "!!int abc", '"\\ud800"'])
def test_what_helm_refuses_is_refused(helm_reads, scalar):
    with pytest.raises(AssertionError):
        helm_reads(f"a: {scalar}\n")
    with pytest.raises((InputError, ValueError)):
        we_read(f"a: {scalar}\n")
