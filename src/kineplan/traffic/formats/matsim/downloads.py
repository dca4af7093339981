"""Inputs that a config names by URL. Nothing is fetched unless the user asks for it."""

import hashlib
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from kineplan.errors import InputError
from kineplan.progress import progress_bar

TIMEOUT_SECONDS = 60


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def local_copy(url: str, folder: Path) -> Path:
    """The file of that name in the config's `folder` or, failing that, where a download puts it."""
    from platformdirs import user_cache_path

    name = PurePosixPath(unquote(urlsplit(url).path).replace("\\", "/")).name
    if (folder / name).is_file():
        return folder / name
    return user_cache_path("kineplan") / hashlib.sha256(url.encode()).hexdigest()[:16] / name


def download(url: str, folder: Path) -> None:
    """Fetch a file into the cache, unless it has a `local_copy`."""
    import pooch

    path = local_copy(url, folder)
    if path.is_file():
        return
    pooch.get_logger().setLevel("WARNING")
    try:
        with progress_bar(f"Downloading {path.name}", None):
            downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 20)
            pooch.retrieve(url, None, fname=path.name, path=path.parent, downloader=downloader)
    except OSError as error:  # Those of HTTP are among them.
        raise InputError(f"{url} cannot be downloaded: {error}") from None
