"""Reads a file's bytes, and turns them into text, for `read_table`."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from pytest_rsibench.contract.errors import InputError, show

LARGEST = 2**31
"""The most bytes of text in one file, after decompression."""

_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_REMEDY = (
    "Save it as CSV or JSON Lines in UTF-8, or name its encoding: for a Western file from Windows, "
    'encoding="cp1252" in a suite\'s reference or after a path in --rsi-results, or '
    "--encoding=cp1252 for `contrast`."
)


def narrow(text: str) -> str:
    """Full-width letters, digits and signs as ASCII. NFKC would also turn 2² into 22."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if size <= LARGEST:
            data = path.read_bytes()
            if data.startswith(b"\x1f\x8b"):
                # Seeking unpacks the file without keeping it, so a refusal takes no memory.
                size = gzip.GzipFile(fileobj=io.BytesIO(data)).seek(LARGEST + 1)
                data = gzip.decompress(data) if size <= LARGEST else b""
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Get it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if size > LARGEST:
        raise InputError(f"{path} holds more than the limit of 2 GiB. Use a sample of its rows.")
    return data


def decode(path: Path, data: bytes, encoding: str | None) -> str:
    """The file's text, which must be UTF-8, UTF-16 or UTF-32 unless `encoding` is given.

    The first bytes tell those three apart. Nothing tells one code page from another, and a wrong
    guess would change the expected answers, so none is guessed.
    """
    used = encoding or json.detect_encoding(data)
    try:
        text = data.decode(used)
    except LookupError:
        raise InputError(
            f'There is no encoding {show(used)}. Write one such as "cp1252".'
        ) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(used, "replace").count("\n") + 1
        bad = error.object[error.start : error.end]
        raise InputError(f"{path}, line {line}: {bad!r} is not {used}. {_REMEDY}") from None
    text = text.lstrip("\ufeff").removesuffix("\x1a")  # DOS programs end a file with Ctrl-Z.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a zero byte is not text. {_REMEDY}")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Give a CSV, TSV or JSON Lines file with rows in it.")
    return text


def split_lines(text: str) -> Iterator[str]:
    """The lines with their endings, split only at CR, LF and CRLF."""
    return (line[0] for line in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", text))
