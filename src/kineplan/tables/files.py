"""The bytes and the text of plain or compressed files, within a limit."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from kineplan.errors import InputError
from kineplan.outputs import StrPath


def files_among(*sources: object) -> tuple[Path, ...]:
    """The full paths of the sources that are files, and not tables in memory."""
    return tuple(Path(source).resolve() for source in sources if isinstance(source, str | PathLike))


def has_suffix(source: object, suffix: str) -> bool:
    """Whether `source` is a file with such a suffix, as ".xml" is one of "counts.XML.gz"."""
    return isinstance(source, str | PathLike) and suffix in map(str.lower, Path(source).suffixes)


def read_chunks(path: StrPath, limit: int) -> Iterator[bytes]:
    """The content of a plain or compressed file, piece by piece, refused past `limit` bytes."""
    from xopen import xopen

    size = 0
    try:
        with xopen(path, "rb", threads=0) as file:
            while (chunk := file.read(1 << 18)) and (size := size + len(chunk)) <= limit:
                yield chunk
    except Exception as error:  # Each decompressor has error types of its own.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        raise InputError(f"{path}: the archive is cut short or damaged ({error}). Copy it again.") from None
    if size > limit:
        raise InputError(f"{path}: its content is over the limit of {limit / 1e6:,.0f} MB.")


def read_text(path: StrPath, limit: int) -> str:
    """A UTF-8 file's text, with plain line ends."""
    data = b"".join(read_chunks(path, limit))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    else:
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
        line = text.count("\n", 0, text.index("\0")) + 1
    raise InputError(f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (Excel: "CSV UTF-8").')
