"""ROOT files at fsspec's URLs. The libraries' messages are not passed on, since a URL can hold secrets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus

from templfit.base.errors import InputError
from templfit.edit.histograms import Histogram, from_any
from templfit.formats.events import Tree

_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^/?#]*@|[?#].*", re.DOTALL)


def is_url(text: str) -> bool:
    return "://" in text


def _status_of_range_request(url: str) -> int:
    """It asks for one byte, with the user's settings of fsspec, and does not read the answer's body."""
    import fsspec
    from fsspec.asyn import sync

    web, _ = fsspec.core.url_to_fs(url)
    headers = {**web.kwargs.get("headers", {}), "Range": "bytes=0-0"}

    async def ask() -> int:
        session = await web.set_session()
        async with session.get(web.encode_url(url), **{**web.kwargs, "headers": headers}) as answer:
            return int(answer.status)

    return int(sync(web.loop, ask))


@dataclass(frozen=True)
class RemoteFile:
    url: str = field(repr=False)

    def __str__(self) -> str:
        return _LOGIN_OR_QUERY.sub("", self.url)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except ImportError:
            raise InputError(f"{str(self)!r} needs fsspec's package for its protocol, which is not installed") from None
        except Exception as error:  # Each protocol has errors of its own.
            raise InputError(f"{str(self)!r} cannot be read ({type(error).__name__})") from None

    def matches(self) -> list["RemoteFile"]:
        """The files that its wildcards stand for; itself if there are none."""
        import fsspec

        if "*" not in str(self):
            return [self]
        with self._reading():
            system, pattern = fsspec.core.url_to_fs(self.url)
            found = sorted(system.glob(pattern))
        # The file system's own paths may lack the host.
        start = self.url.removesuffix(pattern)
        return [RemoteFile(start + path) for path in found] or [self]

    def size(self) -> int:
        import fsspec

        with self._reading():
            system, path = fsspec.core.url_to_fs(self.url)
            return int(system.size(path) or 0)

    def _check_web_server(self) -> None:
        """One without Range requests would answer each read with the whole file."""
        with self._reading():
            status = _status_of_range_request(self.url)
        if status == HTTPStatus.PARTIAL_CONTENT:
            return
        if status == HTTPStatus.OK:
            cause = "its server sends only whole files (no HTTP Range requests); download the file and give its path"
        else:
            cause = f"the server answers with status {status}"
        raise InputError(f"{str(self)!r} cannot be read: {cause}")

    @contextmanager
    def _entry(self, name: str, what: str) -> Iterator[object]:
        import uproot

        if self.url.startswith(("http://", "https://")):
            self._check_web_server()
        with self._reading(), uproot.open({self.url: None}, object_cache=None) as file:
            if name not in file:
                raise InputError(f"there is no {what} {name!r} in {str(self)!r}")
            yield file[name]

    def histogram(self, name: str) -> Histogram:
        with self._entry(name, "histogram") as entry:
            return from_any(entry)

    @contextmanager
    def tree(self, name: str) -> Iterator[Tree]:
        with self._entry(name, "tree") as entry:
            if not isinstance(entry, Tree):
                raise InputError(f"{name!r} in {str(self)!r} is not a tree")
            yield entry
