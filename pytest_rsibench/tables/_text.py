"""Detects a file's encoding and splits it into lines, for `read_table`."""

import codecs
import io
from pathlib import Path

from pytest_rsibench.contract.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1\x15": "a Parquet file",
}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_REMEDY = "Save it as CSV or JSON Lines, in UTF-8."


def narrow(text: str) -> str:
    """Full-width letters, digits and signs as ASCII. NFKC would also turn 2² into 22."""
    return text.translate(_FULL_WIDTH)


def read_lines(path: Path) -> list[str]:
    """The lines with their endings, split only at CR, LF and CRLF."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path} is {kind}, not text. {_REMEDY}")
    # DOS programs end a file with Ctrl-Z.
    text = _decode(path, data).lstrip("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a zero byte is not text. {_REMEDY}")
    if not text.strip():
        raise InputError(f"{path} is empty. Give a CSV, TSV or JSON Lines file with rows in it.")
    return list(io.StringIO(text, newline=""))


def _decode(path: Path, data: bytes) -> str:
    encoding = _encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        bad = data[error.start : error.end]
        raise InputError(f"{path}, line {line}: {bad!r} is not {encoding}. {_REMEDY}") from None


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[0:400:2], data[1:400:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    if even.count(0) > len(even) / 2:
        return "utf-16-be"
    # One valid UTF-8 sequence makes the file UTF-8: cp1252 would garble it without complaint.
    return "cp1252" if not data.isascii() and data.decode("utf-8", "ignore").isascii() else "utf-8"
