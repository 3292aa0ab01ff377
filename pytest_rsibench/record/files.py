"""Records on disk."""

import msgspec

from pytest_rsibench.record.schema import Record


def encode(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
