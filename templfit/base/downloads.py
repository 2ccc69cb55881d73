"""Fetching a file over HTTP."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

from templfit.base.errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

SILENCE = 60.0  # seconds for which a server may send nothing


class _Download(io.BytesIO):
    def __init__(self, check_size: Callable[[int], None]) -> None:
        super().__init__()
        self._check_size = check_size

    def write(self, chunk: "ReadableBuffer", /) -> int:
        written = super().write(chunk)
        self._check_size(self.tell())
        return written


def download(url: str, source: str, check_size: Callable[[int], None]) -> bytes:
    """``source`` is the name for messages. The library's own ones are not passed on, since they hold the whole URL."""
    try:
        import aiohttp
        from fsspec.implementations.http import HTTPFileSystem
    except ImportError:
        raise InputError(f"{source}: a URL needs aiohttp; install it with: pip install 'templfit[http]'") from None

    timeout = aiohttp.ClientTimeout(sock_connect=SILENCE, sock_read=SILENCE)
    web = HTTPFileSystem(client_kwargs={"timeout": timeout, "trust_env": True}, skip_instance_cache=True)
    content = _Download(check_size)
    try:
        web.get_file(url, content)
    except FileNotFoundError:
        cause = "the server has no such file"
    except aiohttp.TooManyRedirects:
        cause = "it is redirected too often"
    except aiohttp.ClientResponseError as error:
        cause = f"the server answers with status {error.status}"
    except TimeoutError:
        cause = f"the server sent nothing for {SILENCE:g} s"
    except aiohttp.ClientSSLError:
        cause = "the connection is not secure; is the server's certificate valid?"
    except aiohttp.ClientConnectorError:
        cause = "the server cannot be reached"
    except ValueError:
        cause = "it is not a valid URL"
    except (aiohttp.ClientError, OSError):
        cause = "the connection broke"
    else:
        return content.getvalue()
    raise InputError(f"{source}: cannot be read: {cause}")
