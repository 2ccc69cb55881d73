"""Keeps the latest builds, so that installing again or going back to a branch compiles nothing."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

KEPT_BUILDS = 10  # of about a megabyte each
_IN_USE_SECONDS = 3600  # Checkouts may share the cache, and another may still be compiling into a younger folder.


def folder_for(cache: Path, key: str) -> Path:
    """It counts as the latest from now on, and the oldest make way."""
    folder = cache / key
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "used").touch()
    _remove_oldest(cache)
    return folder


def _remove_oldest(cache: Path) -> None:
    last_used = {}
    for mark in cache.glob("*/used"):
        with suppress(FileNotFoundError):  # Another process has just removed it.
            last_used[mark.parent] = mark.stat().st_mtime
    latest_first = sorted(last_used, key=last_used.__getitem__, reverse=True)
    for folder in latest_first[KEPT_BUILDS:]:
        if time.time() - last_used[folder] > _IN_USE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
