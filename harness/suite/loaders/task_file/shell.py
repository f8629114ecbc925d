"""Puts a table's cells into a shell command, so that the shell never reads one as code.

The command starts by assigning each cell, quoted, to a variable, and each placeholder becomes that variable. A shell
does not parse what a variable holds. The quotes around a placeholder decide only how the variable is written.
"""

import re
import shlex
from collections.abc import Sequence

HOLE = "\0"  # marks a placeholder's place while the command is scanned

_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(?P<quote>['\"\\]?)(?P<word>[\w.-]+)['\"]?")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")", "$((": "))"}


def assignments(values: Sequence[str]) -> str:
    """Return the start of a command, which gives each value to the variable that `with_variables` uses for it."""
    return " ".join(f"_cell{number}={shlex.quote(value)}" for number, value in enumerate(values, 1)) + "; "


def with_variables(pieces: Sequence[str]) -> str:
    """Join a command's literal pieces with a variable between each two.

    Raises `ValueError` for a placeholder where the shell expands no variable, or would calculate with it.
    """
    contexts = _Scanner(HOLE.join(pieces)).contexts()
    command = pieces[0]
    for number, (context, piece) in enumerate(zip(contexts, pieces[1:], strict=True), 1):
        variable = f"${{_cell{number}}}"
        if context != "'" and re.search(r"(?<!\\)\$\Z", command):
            command = command[:-1] + r"\$"  # a price, as in ${{ amount }}
        if context == "'":
            command += f"'\"{variable}\"'"
        elif context in ('"', "<<"):
            command += variable
        else:
            command += f'"{variable}"'
        command += piece
    return command


class _Scanner:
    """Follows a command's quotes, to find the ones that each placeholder is in."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._at = 0
        self._open: list[str] = []
        self._found: list[str] = []
        self._here_documents: list[re.Match[str]] = []  # those that start after the current line

    def contexts(self) -> list[str]:
        while self._at < len(self._command):
            self._at += self._step(self._open[-1] if self._open else "")
        return self._found

    def _step(self, inside: str) -> int:
        """Read one token, and return its length."""
        command, at = self._command, self._at
        if command[at] == HOLE:
            if "$((" in self._open:
                raise ValueError("A placeholder cannot be inside $(( )). Use expr instead")
            self._found.append(inside)
            return 1
        if inside and command.startswith(_CLOSERS[inside], at):
            return len(_CLOSERS[self._open.pop()])
        if inside == "'":
            return 1
        if command[at] == "\\":
            if command.startswith(HOLE, at + 1):
                raise ValueError("A placeholder cannot follow a backslash. Write the backslash twice")
            return 2
        for opening in ("$((", "$(", "`") if inside == '"' else ("$((", "$(", "`", "(", '"', "'"):
            if command.startswith(opening, at):
                self._open.append(opening)
                return len(opening)
        return 1 if inside in ('"', "$((") else self._unquoted_step()

    def _unquoted_step(self) -> int:
        command, at = self._command, self._at
        if command[at] == "#" and (at == 0 or command[at - 1] in " \t\n;&|("):
            comment = command[at:].partition("\n")[0]
            self._found += [""] * comment.count(HOLE)
            return len(comment)
        if here_document := _HERE_DOCUMENT.match(command, at):
            self._here_documents.append(here_document)
            return len(here_document[0])
        length = 1
        while command[at] == "\n" and self._here_documents:
            length += self._here_document_length(self._here_documents.pop(0), command[at + length :])
        return length

    def _here_document_length(self, opening: re.Match[str], rest: str) -> int:
        end = re.search(rf"^\t*{re.escape(opening['word'])}$\n?", rest, re.MULTILINE)
        body = rest[: end.end()] if end else rest
        if opening["quote"] and HOLE in body:
            raise ValueError("A placeholder cannot be in a quoted here-document. Write that file with `files` instead")
        self._found += ["<<"] * body.count(HOLE)
        return len(body)
