"""Decodes the one request body that Helm sends as protobuf: the Secret that records a release."""

import base64

MAGIC = b"k8s\0"


def decode(body):
    """Return a Secret as JSON would have it, or an empty mapping for any other kind."""
    envelope = dict(_fields(body.removeprefix(MAGIC)))
    if dict(_fields(envelope[1]))[2] != b"Secret":
        return {}
    secret = _fields(envelope[2])
    metadata = _fields(dict(secret)[1])
    names = {1: "name", 3: "namespace", 5: "uid", 6: "resourceVersion"}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {names[number]: value.decode() for number, value in metadata if number in names and value}
        | {"labels": {key: value.decode() for key, value in _mapping(metadata, 11).items()}},
        "data": {key: base64.b64encode(value).decode() for key, value in _mapping(secret, 2).items()},
        "type": dict(secret)[3].decode(),
    }


def _mapping(fields, wanted):
    entries = (dict(_fields(value)) for number, value in fields if number == wanted)
    return {entry[1].decode(): entry[2] for entry in entries}


def _fields(message):
    """Return the number and the bytes of each length-delimited field."""
    found, position = [], 0
    while position < len(message):
        tag, position = _varint(message, position)
        size, position = _varint(message, position)
        if tag & 7 == 2:
            found.append((tag >> 3, message[position : position + size]))
            position += size
    return found


def _varint(message, position):
    value = shift = 0
    while True:
        byte, position = message[position], position + 1
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            return value, position
