"""Defines `view`, which shows an output folder in a browser."""

import os
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.plan.settings import Settings


def view(
    settings: Settings,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", show_default=False, help="Default: a free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Watch a run as it goes, and read or compare earlier ones, in a browser."""
    import webbrowser

    from harness.cli.progress import plain_console
    from harness.report.viewer.server import Viewer
    from harness.store.layout import Output
    from harness.text import one_line

    with (
        Viewer(Output(settings.out), port) as viewer,
        tempfile.TemporaryDirectory(prefix="conch-eval-view-") as private_folder,
        suppress(KeyboardInterrupt),  # Ctrl-C is how it is meant to end
    ):
        plain_console().print(f"Showing {one_line(str(settings.out))} at {viewer.url} until you press Ctrl-C.")
        if not no_open and _has_a_browser():
            # Other users can read a command's arguments, so the browser gets the token from a file.
            redirect = Path(private_folder, "open.html")
            redirect.write_text(f'<meta http-equiv="refresh" content="0; url={viewer.url}">')
            # In a thread, because some browsers' commands return only when their window closes.
            threading.Thread(target=webbrowser.open, args=(redirect.as_uri(),), daemon=True).start()
        viewer.serve_forever()


def _has_a_browser() -> bool:
    """With no desktop, Python would start a text browser, which takes over the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
