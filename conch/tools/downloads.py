"""Saves the browser's downloads in the workspace."""

import asyncio
import os
from email.message import EmailMessage
from pathlib import PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from conch.home import Home
from conch.tools.base import ToolError
from conch.tools.files import write_bytes

if TYPE_CHECKING:
    from playwright.async_api import Download, Response

FOLDER = "downloads"
MAX_DOWNLOAD_BYTES = 32 << 20
DOWNLOAD_SECONDS = 30.0


def is_shown_table(response: "Response") -> bool:
    """Say whether a response is a CSV file that is served as text, which a browser shows and a person then saves."""
    is_text = response.headers.get("content-type", "").startswith("text/plain")
    is_attachment = response.headers.get("content-disposition", "").lower().startswith("attachment")
    is_table = _name_in(response.url).lower().endswith((".csv", ".tsv"))
    return is_text and is_table and not is_attachment and response.ok and response.request.is_navigation_request()


async def save_download(source: "Download | Response", home: Home) -> str:
    """Wait for a file, put it in the workspace, and return a line that gives its path or says why it has none."""
    from playwright.async_api import Download, Error

    name = source.suggested_filename if isinstance(source, Download) else _name_in(source.url)
    try:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            if isinstance(source, Download):
                name, data = await _receive(source, home)
            else:
                data = await source.body()
        if len(data) > MAX_DOWNLOAD_BYTES:
            raise ToolError(f"it is over {MAX_DOWNLOAD_BYTES >> 20} MiB")
        path = _free_path(home, PurePosixPath(name).name or "download")
        write_bytes(home, path, data)
    except TimeoutError:
        if isinstance(source, Download):
            await source.cancel()
        return f"The download of {name} was stopped after {DOWNLOAD_SECONDS:g} s."
    except (ToolError, OSError, ValueError, Error) as error:
        problem = str(error).partition("\n")[0]
        return f"The download of {name} was not saved: {problem}."
    return f"Downloaded to the workspace: {path}"


async def _receive(download: "Download", home: Home) -> tuple[str, bytes]:
    """Return a download's name and bytes, of which there is at most one more than the limit."""
    failure = await download.failure()
    if failure and home.headers and download.url.startswith("http"):
        return await _fetch_with_headers(download)
    if failure:
        raise ToolError(f"it failed ({failure})")
    with (await download.path()).open("rb") as file:
        data = file.read(MAX_DOWNLOAD_BYTES + 1)
    await download.delete()
    return download.suggested_filename, data


async def _fetch_with_headers(download: "Download") -> tuple[str, bytes]:
    """Ask again for a file, and return its name and bytes. Chromium sends no extra header for `<a download>`."""
    # This request is not Chromium's, so only its URL has been checked, and it must go nowhere else.
    response = await download.page.context.request.get(download.url, max_redirects=0)
    data = await response.body()
    await response.dispose()
    if not response.ok:
        raise ToolError(f"the site answered {response.status}")
    headers = EmailMessage()
    headers["Content-Disposition"] = response.headers.get("content-disposition", "")
    return headers.get_filename() or download.suggested_filename, data


def _free_path(home: Home, name: str) -> str:
    """Number the name if it is taken, so that a download never replaces a file."""
    wanted = path = PurePosixPath(FOLDER, name)
    number = 1
    while os.path.lexists(home.workspace / path):
        number += 1
        path = wanted.with_stem(f"{wanted.stem}-{number}")
    return str(path)


def _name_in(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(url).path)).name
