"""Attachments as people save them, and the columns that cannot be sent a part of a script."""

import io
import random
from pathlib import Path

import PIL.Image
import pytest

from harness import Agent, Model, Say, Script
from harness.contract.outcomes import Fault
from harness.plan.abilities import cannot_send
from harness.plan.resolver import ResolvedModel
from harness.suite.attachments import with_attachments

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
LABEL = {"type": "object", "properties": {"label": {"enum": ["a", "b"]}}, "required": ["label"]}


def picture(kind="PNG", size=(8, 8), mode="RGB", frames=1, noise=False):
    images = [PIL.Image.new(mode, size, 40 * number) for number in range(frames)]
    if noise:
        images[0].frombytes(random.Random(0).randbytes(size[0] * size[1] * 3))
    images[0].save(
        file := io.BytesIO(), kind, **({"save_all": True, "append_images": images[1:]} if frames > 1 else {})
    )
    return file.getvalue()


def attaching(*paths, **fields):
    return Script(turns=[Say(text="Look.", attach=paths)], **{"tools": [], **fields})


@pytest.mark.parametrize(
    ("name", "data", "media_type"),
    [
        ("Screen Shot 9.41.00\u202fAM.PNG", picture(mode="RGBA"), "image/png"),
        ("really-a-jpeg.png", picture("JPEG"), "image/jpeg"),
        ("download", picture("WEBP"), "image/webp"),
        ("print.jpg", picture("JPEG", mode="CMYK"), "image/jpeg"),
        ("phone.jpg", picture("MPO", frames=2), "image/jpeg"),
        ("still.gif", picture("GIF"), "image/gif"),
        ("scan.pdf", picture("PDF"), "application/pdf"),
        ("served.pdf", b"\xef\xbb\xbf\r\n" + PDF, "application/pdf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_sent_unchanged_as_what_it_really_is(tmp_path, name, data, media_type):
    (tmp_path / name).write_bytes(data)
    script, files = with_attachments(attaching(tmp_path / name), tmp_path)
    assert script.turns[0].attach == [Path(name)]  # so no stored spec has a path of this computer
    assert (files[name].media_type, files[name].data) == (media_type, data)


BAD = {
    "is not a PNG, JPEG, GIF, WebP or PDF": lambda: b"\0\0\0\x18ftypheic\0\0\0\0",
    "Convert it": lambda: picture("TIFF"),
    "is not a PNG": lambda: b"",
    "git lfs pull": lambda: b"version https://git-lfs.github.com/spec/v1\n",
    "cannot be read": lambda: picture(size=(64, 64), noise=True)[:-999],
    "cut short": lambda: PDF[:30],
    "is animated": lambda: picture("GIF", frames=2),
    "8,000 pixels": lambda: picture(size=(8001, 1)),
    "3.75 MiB": lambda: picture() + bytes(4 << 20),
    "12 MiB": lambda: PDF + bytes(12 << 20),
}


@pytest.mark.parametrize("said", BAD)
def test_a_file_that_some_provider_would_refuse_is_named(tmp_path, said):
    (tmp_path / "a.png").write_bytes(BAD[said]())
    with pytest.raises(Fault, match=said):
        with_attachments(attaching("a.png"), tmp_path)


@pytest.mark.parametrize(
    ("paths", "said"),
    [
        (["../outside.png"], "leads outside"),
        (["link.png"], "leads outside"),
        (["gone.png"], "is not a file"),
        (["."], "is not a file"),
        (["x" * 300], "cannot be read"),
        (["a.png"] * 21, "20 files"),
    ],
)
def test_only_a_few_files_of_the_suite_can_be_attached(tmp_path, paths, said):
    (suite := tmp_path / "suite").mkdir()
    (tmp_path / "outside.png").write_bytes(picture())
    (suite / "a.png").write_bytes(picture())
    (suite / "link.png").symlink_to(tmp_path / "outside.png")
    with pytest.raises(Fault, match=said):
        with_attachments(attaching(*paths), suite)


FUNCTIONS = {"hours": {"returns": "9 to 5"}}
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}}
SHARED = {"type": "object", "properties": {name: {"$ref": "#/$defs/a"} for name in "ab"}, "$defs": {"a": LABEL}}
SCRIPTS = {
    "png": attaching("a.png"),
    "gif": attaching("a.gif"),
    "pdf": attaching("a.pdf"),
    "nine": attaching(*["a.png"] * 9),
    "schema": attaching(response_schema=SHARED),
    "free": attaching(response_schema={"type": "object", "properties": {"a": {"type": "object"}}}),
    "tree": attaching(response_schema=TREE | {"$defs": {"tree": TREE}}),
    "both": attaching(response_schema=LABEL, functions=FUNCTIONS),
    "functions": attaching(functions=FUNCTIONS),
    "history": attaching(history=[{"user": "Hi"}, {"assistant": "Hello"}]),
    "unanswered": attaching(history=[{"user": "Hi"}]),
}
ATTACHED, SCHEMAS = "png gif pdf nine", "schema free tree both"


@pytest.mark.parametrize(
    ("provider", "model_id", "fields", "skipped"),
    [
        ("anthropic", "claude-sonnet-5-5", {}, "free tree"),
        ("anthropic", "claude-sonnet-4-20250514", {}, SCHEMAS),
        ("bedrock", "eu.anthropic.claude-sonnet-5-5", {}, "free tree"),
        ("bedrock", "us.anthropic.claude-sonnet-4-20250514-v1:0", {}, SCHEMAS),
        ("vertex", "claude-sonnet-4@20250514", {}, SCHEMAS),
        ("vertex", "claude-sonnet-4-5@20250929", {}, "free tree"),
        ("vertex", "gemini-2.5-pro", {}, "gif both"),
        ("azure", "m", {}, ""),
        ("openai", "m", {}, ""),
        ("openai", "m", {"sees": False}, ATTACHED),
        ("gemini", "gemini-3.8-flash", {}, "gif"),
        ("gemini", "gemini-2.5-pro", {}, "gif both"),
        ("deepseek", "m", {}, f"pdf {SCHEMAS}"),
        ("mistral", "m", {}, "nine both"),
        ("openrouter", "m", {}, ""),
        ("ollama", "m", {}, "gif pdf both"),
        ("claude-code", "m", {}, f"{ATTACHED} {SCHEMAS} unanswered"),
        ("codex", "m", {}, f"{ATTACHED} {SCHEMAS}"),
        ("openai", "m", {"agent": Agent("a", ["a"])}, f"{ATTACHED} {SCHEMAS}"),
        ("openai", "m", {"agent": Agent("a", ["a"], conch_tools=False)}, f"{ATTACHED} {SCHEMAS} functions"),
    ],
)
def test_a_column_is_skipped_for_just_what_it_cannot_take(tmp_path, provider, model_id, fields, skipped):
    for name, data in {"a.png": picture(), "a.gif": picture("GIF"), "a.pdf": PDF}.items():
        (tmp_path / name).write_bytes(data)
    column = ResolvedModel(Model("row", provider, [model_id], **fields), model_id)
    refused = [name for name, one in SCRIPTS.items() if cannot_send(column, one, tmp_path, has_environment=False)]
    assert refused == skipped.split()
