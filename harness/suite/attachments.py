"""Reads the images and PDF files that a script's turns attach."""

import io
import warnings
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from harness.contract.outcomes import Fault
from harness.contract.spec import PDF, Attachment, Say, Script
from harness.paths import inside
from harness.suite.files import locate
from harness.text import one_line

# The lowest of the providers' limits, so that every column is sent the same bytes.
MAX_IMAGE_BYTES = (5 << 20) * 3 // 4  # 5 MiB as Base64
MAX_IMAGE_SIDE = 8000
MAX_TOTAL_BYTES = 12 << 20  # each request holds all of the chat's attachments
MAX_ATTACHMENTS = 20


def with_attachments(script: Script, suite_folder: Path) -> tuple[Script, dict[str, Attachment]]:
    """Return the script with each attachment's path made relative to the suite, and the files by those paths."""
    if not any(say.attach for say in script.turns):
        return script, {}
    suite = suite_folder.resolve()
    files: dict[str, Attachment] = {}
    turns: list[Say] = []
    require_limits([path for say in script.turns for path in say.attach], suite)
    for say in script.turns:
        paths = [_find(path, suite) for path in say.attach]
        names = [path.relative_to(suite) for path in paths]
        for name, path in zip(names, paths, strict=True):
            files[name.as_posix()] = Attachment(media_type=media_type(path, suite), data=path.read_bytes())
        turns.append(say.model_copy(update={"attach": names}))
    return script.model_copy(update={"turns": turns}), files


def require_limits(paths: Iterable[Path], suite: Path) -> None:
    """Raise `Fault` if one chat cannot hold all of these."""
    sizes = [_find(path, suite).stat().st_size for path in paths]
    if len(sizes) > MAX_ATTACHMENTS or sum(sizes) > MAX_TOTAL_BYTES:
        limit = f"{MAX_ATTACHMENTS} files or {MAX_TOTAL_BYTES >> 20} MiB"
        raise Fault("task-crash", f"The attachments pass the limit of {limit} in all. Attach fewer, or smaller ones.")


def media_type(path: Path, suite: Path) -> str:
    """Tell a file's kind by its content, as providers do. Raises `Fault` for one that cannot be attached."""
    real = _find(path, suite)
    status = real.stat()
    try:
        return _media_type(real, status.st_size, status.st_mtime_ns)
    except ValueError as error:
        raise _fault(path, str(error)) from None


def _find(path: Path, suite: Path) -> Path:
    try:
        real = inside(suite, locate(path, suite))
        if real is None:
            raise _fault(path, f"leads outside the suite. Copy it into {suite}")
        if real.is_file():
            return real
    except OSError as error:
        raise _fault(path, f"cannot be read: {error.strerror}") from None
    raise _fault(path, f"is not a file in {suite}. A path starts from the suite's folder")


def _fault(path: Path, problem: str) -> Fault:
    return Fault("task-crash", f"The attachment {one_line(str(path), 200)} {problem}.")


@lru_cache(maxsize=4096)  # many cases may attach one file, and decoding it is slow
def _media_type(path: Path, size: int, modified: int) -> str:
    from PIL import Image, UnidentifiedImageError  # most suites attach nothing

    if size > MAX_TOTAL_BYTES:
        raise ValueError(f"is over {MAX_TOTAL_BYTES >> 20} MiB. Attach a smaller copy")
    too_wide = f"has a side of over {MAX_IMAGE_SIDE:,} pixels. Scale it down"
    try:
        data = path.read_bytes()
        if data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"%PDF-"):
            if b"%%EOF" not in data:
                raise ValueError("is a PDF file that was cut short. Save it again")
            return PDF
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image,
        ):
            kind = "jpeg" if image.format == "MPO" else str(image.format).lower()  # a phone's JPEG with a second view
            if max(image.size) > MAX_IMAGE_SIDE:
                raise ValueError(too_wide)
            if size > MAX_IMAGE_BYTES:
                raise ValueError(f"is over {MAX_IMAGE_BYTES / (1 << 20)} MiB, the limit for an image. Scale it down")
            if kind != "jpeg" and getattr(image, "is_animated", False):
                raise ValueError("is animated, and no provider shows a model all of it. Attach single frames")
            image.load()
    except UnidentifiedImageError:
        if data.startswith(b"version https://git-lfs"):
            raise ValueError("is only a pointer of Git LFS. Run `git lfs pull`") from None
        raise ValueError(
            "is not a PNG, JPEG, GIF, WebP or PDF file. Convert it, or put its text in the prompt"
        ) from None
    except Image.DecompressionBombError:
        raise ValueError(too_wide) from None
    except (OSError, SyntaxError) as error:
        raise ValueError(f"cannot be read: {one_line(str(error))}") from None
    return f"image/{kind}"
