"""Reads a file's bytes, and turns them into text, for `read_table`."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import chardet

from pytest_rsibench.contract.errors import InputError, show

LARGEST = 2**31
"""The most bytes of text in one file, after decompression."""

_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_REMEDY = "Save it as CSV or JSON Lines, in UTF-8."
_FOREIGN_WORD = re.compile(r"\w{0,20}[^\x00-\x7f][^\s,;|\"]{0,20}")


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


def decode(path: Path, data: bytes, encoding: str | None) -> tuple[str, str | None]:
    """The text and, if its encoding is no Unicode one, that with a word as it was read."""
    data = data.removesuffix(b"\x1a")  # DOS programs end a file with Ctrl-Z.
    # chardet names no encoding for text with many control characters.
    used = encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8"
    try:
        text = data.decode(used).lstrip("\ufeff")
    except LookupError:
        raise InputError(
            f'There is no encoding {show(used)}. Write one such as "cp1252".'
        ) from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(used, "replace").count("\n") + 1
        bad = data[error.start : error.end]
        raise InputError(f"{path}, line {line}: {bad!r} is not {used}. {_REMEDY}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a zero byte is not text. {_REMEDY}")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Give a CSV, TSV or JSON Lines file with rows in it.")
    word = None if used.lower().startswith(("utf", "ascii")) else _FOREIGN_WORD.search(text)
    return text, f"{used}, which gives the text {show(word[0])}" if word else None


def split_lines(text: str) -> Iterator[str]:
    """The lines with their endings, split only at CR, LF and CRLF."""
    return (line[0] for line in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", text))
