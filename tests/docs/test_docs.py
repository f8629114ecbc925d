"""Every command line in the docs fits the real command or the Makefile, and every relative link leads somewhere."""

import re
import shlex

import pytest
from typer import Context
from typer.main import get_command

from harness.cli import app
from tests.support import ROOT

PAGES = [str(page.relative_to(ROOT)) for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(?:[A-Z_]+=\S+ )*(?:\.venv/bin/)?((?:conch-eval|make) .*)")
MAKEFILE = (ROOT / "Makefile").read_text()
CLI = get_command(app)
# A guide's tasks/ and fixtures/ are those of the reader's own suite, so they are not here.
FOLDERS = {
    ROOT: {".ci", ".github", "bench", "conch", "deploy", "docs", "examples", "harness", "images", "scripts", "tests"},
    ROOT / "harness": {path.parent.name for path in ROOT.glob("harness/*/__init__.py")},
}


def command_lines(text):
    """Each command's words, and whether it is whole. A sentence may name a command without its arguments."""
    shell = "".join(code for language, code in FENCED.findall(text) if language == "sh")
    lines = [(line, True) for line in shell.replace("\\\n", " ").splitlines()]
    lines += [(span, False) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))]
    for line, whole in lines:
        if command := COMMAND.fullmatch(" ".join(line.split())):
            before_a_pipe = re.split(r" \\?[|>&]", command[1])[0]
            yield shlex.split(re.sub(r"[\[\]]", "", before_a_pipe), comments=True), whole


def check_conch_eval(words, whole):
    command = CLI if words[0].startswith("-") else CLI.commands[words.pop(0)]
    context = Context(command, help_option_names=["-h", "--help"])
    # The parser alone, since a value may be a placeholder such as N or DIR.
    values, left_over, _ = command.make_parser(context).parse_args(words)
    assert not left_over
    assert not whole or all(values.get(one.name) for one in command.params if one.required)


def check_make(words):
    target, *settings = words
    assert re.search(rf"^{re.escape(target)}:", MAKEFILE, re.MULTILINE)
    for name, value in (setting.split("=", 1) for setting in settings):
        assert f"$({name})" in MAKEFILE
        if name == "ARGS" and value != "..." and target in ("eval", "experiment"):
            check_conch_eval(["run" if target == "eval" else target, *shlex.split(value)], whole=False)


def wrong_commands(text):
    wrong = []
    for (program, *words), whole in command_lines(text):
        try:
            if program == "make":
                check_make(words)
            else:
                check_conch_eval(list(words), whole)
        except Exception as error:
            wrong.append(f"{program} {shlex.join(words)}: {error!r}")
    return wrong


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`]+`", "", FENCED.sub("", page.read_text()))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def broken_links(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES)
def test_a_page_has_only_real_commands_and_links(page):
    assert wrong_commands((ROOT / page).read_text()) == []
    assert broken_links(ROOT / page) == []
    assert "```" not in FENCED.sub("", (ROOT / page).read_text()), "a block of code is not closed"


def missing_paths(text):
    """The paths in a page that start with a folder of the repository, or of harness/, and are not there."""
    missing = []
    for path in re.findall(
        r"(?<![\w./-])[a-z.][\w.-]*/[\w./-]*", " ".join(re.findall(r"`([^`]+)`", FENCED.sub("", text)))
    ):
        top = path.split("/")[0]
        homes = [home for home in (ROOT, ROOT / "harness") if top in FOLDERS[home]]
        if homes and not any((home / path).exists() for home in homes):
            missing.append(path)
    return missing


@pytest.mark.parametrize("page", PAGES)
def test_each_source_path_exists(page):
    assert missing_paths((ROOT / page).read_text()) == []


def test_a_missing_path_is_found():
    text = "`harness/api.py` `run/gone.py` `python scripts/gone.py` `my-suite/tasks/a.py` `conch/gone/`"
    assert missing_paths(text) == ["run/gone.py", "scripts/gone.py", "conch/gone/"]


def test_the_index_names_every_page():
    assert set(PAGES) - set(links(ROOT / "README.md")) == {"README.md"}


@pytest.mark.parametrize(
    "line",
    [
        "conch-eval rnu",
        ".venv/bin/conch-eval run --model a",
        "conch-eval run --models",
        "conch-eval run form",
        "conch-eval show",
        "make evals",
        "A=b make eval MODEL=a",
        'make eval ARGS="--max 1"',
    ],
)
def test_a_wrong_command_is_found(line):
    assert len(wrong_commands(f"```sh\nmake eval\n{line}  # a comment\n```\n")) == 1


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`: c\n[1](#a-b-c) [2](page.md#d) [3](none.md)\n")
    assert broken_links(page) == ["page.md#d", "none.md"]
