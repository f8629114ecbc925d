"""Loads the templates, and gives a page its style, its script and the policy that allows only those."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.report.summary import FINDING_HEADINGS
from harness.store.cell_files import Screenshot

MAX_LISTED = 200  # of one list; the matrix always holds every cell


class Assets(NamedTuple):
    style: str
    script: str
    policy: str


@cache
def templates() -> Environment:
    """Return the templates, which escape every value."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(headings=FINDING_HEADINGS, limit=MAX_LISTED)
    return environment


def load_assets(styles: list[str], script: str, allowed: str) -> Assets:
    """Read a page's style sheets and script. `allowed` is what its policy says of forms and requests."""
    folder = files(__package__) / "templates"
    style = "".join((folder / name).read_text(encoding="utf-8") for name in styles)
    source = (folder / script).read_text(encoding="utf-8")
    policy = (
        f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(source)}; img-src data:; "
        f"base-uri 'none'; {allowed}; require-trusted-types-for 'script'"
    )
    return Assets(style, source, policy)


def data_url(image: Screenshot) -> str:
    """Write a screenshot as an address that holds it, so that a page asks for no file."""
    return f"data:image/{image.kind};base64,{base64.b64encode(image.data).decode()}"


def shortened(text: str, limit: int) -> str:
    """Cut a long text of a transcript, and say how to read the rest."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n… {len(text) - limit:,} more characters, which the show command prints."


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
