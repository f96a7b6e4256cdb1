"""Damages a sample in small random ways: a value or a key replaced, or some bytes changed."""

import json
import re

HOLE = "the-hole"
JSON_VALUES = [
    *map(json.dumps, [None, True, 0, -1, 1.5, 2**64, 1e308, 1e-320, [], {}, [[]], [None], [{}], {"a": None}]),
    *map(
        json.dumps,
        ["", " ", "a\nb", "\0", "\ud800", "é😀", "\u2028", "²", "٣", "-", ".", "/", "~a", "[", "%s {0}"],
    ),
    *map(
        json.dumps, ["1e999", "-1", "0", "nan", "9" * 5000, "v1." + "9" * 5000, "9" * 400 + "Gi", "x" * 5000]
    ),
    *map(json.dumps, ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", "2026-01-01", "999999w", "{{ x"]),
    *["9" * 400, "9" * 5000, "1e999", "NaN", "[" * 1000 + "]" * 1000],
]
YAML_VALUES = [
    *[
        "0x_",
        "0x" + "f" * 5000,
        "n",
        "=",
        "<<",
        ".inf",
        ".nan",
        "12:30",
        "2026-13-45",
        "2026-01-01",
        "*a",
        "&a [*a]",
    ],
    *[
        "!!int abc",
        "!!int ''",
        "!!float []",
        "!!bool x",
        "!!timestamp x",
        "!!binary aGk=",
        "!!set {a}",
        "!x y",
    ],
    *["!!omap [a: 1]", "{1: a, b: c}", "{[a]: b}", "{~: a}", "{<<: 1}", '"\\Uffffffff"'],
]
BYTES = [b"", b"\0", b"\xff", b"\xef\xbb\xbf", b"\r", b"\t", b"\n", b"\n---\n", b"9" * 5000, "\x85²".encode()]
BYTES += [bytes([each]) for each in b"\"'\\#:,-[]{}&*!|%=_.e0 "]


def mutated(sample, random, is_yaml):
    """Return the bytes of a damaged sample, which is text or a tree that is written as JSON."""
    if isinstance(sample, str) or random.random() < 0.15:
        return _with_changed_bytes(
            sample if isinstance(sample, str) else json.dumps(sample, indent=1), random
        )
    holder = [json.loads(json.dumps(sample))]
    container, key = random.choice(list(_places(holder)))
    if isinstance(container, dict) and (chance := random.random()) < 0.2:
        value = container.pop(key)
        container.update({HOLE: value} if chance < 0.1 else {})
    else:
        container[key] = HOLE
    odd = random.choice(JSON_VALUES + YAML_VALUES * is_yaml)
    # A comment in front makes a reader that takes both formats parse it as YAML.
    return ("#\n" * (odd in YAML_VALUES) + json.dumps(holder[0]).replace(f'"{HOLE}"', odd)).encode()


def _places(tree):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])


def _with_changed_bytes(text, random):
    pieces = re.findall(rb"\w+|\W", text.encode())
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(pieces) + 1)
        pieces[at : at + random.randint(0, 1)] = [random.choice(BYTES)]
    return b"".join(pieces[: random.randint(0, len(pieces))] if random.random() < 0.1 else pieces)
