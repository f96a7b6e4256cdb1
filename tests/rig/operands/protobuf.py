"""Just enough protobuf for the kubelet's device-plugin API, whose messages here are strings and messages."""

from collections.abc import Iterator

_LENGTH_DELIMITED = 2


def field(number: int, value: str | bytes) -> bytes:
    """Encode one field. A message is its fields, joined."""
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(content)) + content


def values(message: bytes, number: int) -> Iterator[bytes]:
    """Every value of one field, in a message that has only length-delimited fields."""
    while message:
        tag, message = _read_varint(message)
        length, message = _read_varint(message)
        if tag >> 3 == number:
            yield message[:length]
        message = message[length:]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(data: bytes) -> tuple[int, bytes]:
    if data[0] < 0x80:
        return data[0], data[1:]
    high, rest = _read_varint(data[1:])
    return data[0] & 0x7F | high << 7, rest
