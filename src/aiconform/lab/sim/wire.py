"""Just enough of the protobuf wire format for the kubelet's plugin APIs, so that no generated code is needed."""


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 0x80:
        return data[at], at + 1
    rest, end = _read_varint(data, at + 1)
    return data[at] & 0x7F | rest << 7, end


def field(number: int, *parts: str | bytes) -> bytes:
    """Encode a string field, or a nested message made of the given fields."""
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def read(message: bytes, number: int) -> list[bytes]:
    """Return every string or nested message that has this field number."""
    found = []
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        value, at = _read_varint(message, at)
        if key & 7 == 2:
            if key >> 3 == number:
                found.append(message[at : at + value])
            at += value
    return found
