"""Draws a run's answers for a person to label, and reads the labels back."""

import codecs
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from harness.analysis.calibration import rubrics_of
from harness.analysis.formatting import listed, plural
from harness.contract.judgements import ChatMessage, Judgement, Question, rubric_key
from harness.contract.results import Cell, Run
from harness.contract.roles import RoleInfo
from harness.errors import UsageError
from harness.export.spreadsheet import as_text, csv_line
from harness.store.calibrations import (
    LABELS,
    AttachedFile,
    DrawnRow,
    Sample,
    load_samples,
    own_folder,
    save_attachment,
    save_sample,
    short_key,
)
from harness.store.cell_files import read_judgements
from harness.store.files import replacing, write_atomically
from harness.store.layout import Output, load_spec
from harness.suite.loaders.task_file.tables import read_table
from harness.suite.placeholders import Row, cell_text
from harness.text import one_line, printable

DEFAULT_SAMPLE = 100
NEEDED = ("rubric", "prompt", "answer", "label")
COLUMNS = (*NEEDED, "chat")
# A spreadsheet turns `true` into TRUE, and a tick box into TRUE or FALSE.
_WORDS = dict.fromkeys(("yes", "y", "true", "1", "pass"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "fail"), False
)
_CHAT_FILE = re.compile(rf"{LABELS}/[0-9a-f]{{16}}\.txt")


class LabelledRow(NamedTuple):
    path: Path
    line: int
    question: Question
    label: bool
    answer: str  # a key, which is the same for all the rubrics of one answer
    drawn: DrawnRow | None = None  # if it came from a run

    @property
    def attached(self) -> dict[str, AttachedFile]:
        return self.drawn.attached if self.drawn else {}

    @property
    def key(self) -> tuple[str, str]:
        """Return what the judge's verdict depends on. Two chats may differ only in their attachments."""
        return self.question.key, self.answer if self.attached else ""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


class Labels(NamedTuple):
    rows: list[LabelledRow]
    unlabelled: int
    drawn_from: set[str]  # the keys of the rubrics that the rows are a sample of


def write_labels(
    run: Run, output: Output, target: Path, warn: Callable[[str], None], sample: int = DEFAULT_SAMPLE
) -> str:
    """Write a row for each rubric of each drawn answer. Neither the rows nor their order tell a verdict or a model."""
    _require_no_labels(target)
    judged = [cell for cell in run.cells if rubrics_of(cell)]
    if not judged:
        raise UsageError(f"No answer of run {run.id} was judged. Run a task that has a `rubric`, or choose a --run.")
    controls = run.controls
    cells = [cell for cell in judged if cell.model not in controls] or judged
    public, taken = [cell for cell in cells if not cell.private], _labelled_beside(target)
    rows: dict[str, DrawnRow] = {}
    answers = 0
    for cell in _in_random_order(public, random.Random(run.id)):
        own = _rows_of(run, cell, output, warn)
        if own and not own.keys() <= taken:
            taken, rows, answers = taken | own.keys(), rows | own, answers + 1
        if answers == sample:
            break
    if not rows:
        reason = "is private, is labelled already or has lost its files"
        raise UsageError(f"Every judged answer of run {run.id} {reason}. Choose another run with --run.")

    save_sample(output, Sample(rubrics=sorted({key for cell in public for key in rubrics_of(cell)}), rows=rows))
    lines = [codecs.BOM_UTF8, csv_line(COLUMNS)]
    for name, row in rows.items():
        rubric, chat = row.judgement.question.rubric, row.judgement.question.chat
        files = "".join(f"[{Path(path).name} is {LABELS}/{file.name}]\n\n" for path, file in row.attached.items())
        write_atomically(own_folder(output, LABELS) / Path(name).name, printable(files + _as_read(chat)) + "\n")
        prompt, answer = _prompt_and_answer(chat)
        lines.append(csv_line([rubric, files + prompt, answer, "", name]))
    with output.replacing(target) as file:
        file.writelines(lines)
    said = plural(answers, "answer") + (" of the controls" if cells[0].model in controls else "")
    return said + (f" (private, and left out: {len(cells) - len(public):,})" if len(public) < len(cells) else "")


def _require_no_labels(target: Path) -> None:
    if not target.is_file():
        return
    with suppress(UsageError):  # what cannot be read may be someone's work too
        table = read_table(target, NEEDED, "")
        if set(table.columns) == {*COLUMNS, "id"} and not any(row.get("label") for _, row in table.rows):
            return
    raise UsageError(
        f"{target} has labels or other changes, and is left as it is. "
        f"To draw more answers, add: --to {target.with_stem(target.stem + '-2')}"
    )


def _labelled_beside(target: Path) -> set[str]:
    names = set()
    for path in target.parent.glob(f"{LABELS}*.csv"):
        with suppress(UsageError):
            names |= {cell_text(row.get("chat")) for _, row in read_table(path, NEEDED, "").rows if row.get("label")}
    return names


def _in_random_order(cells: list[Cell], draw: random.Random) -> Iterator[Cell]:
    """Take one of each task before a second of any, since the judge errs alike on the answers to one task."""
    by_task = defaultdict(list)
    for cell in draw.sample(cells, len(cells)):
        by_task[cell.task].append(cell)
    for one_of_each in zip_longest(*by_task.values()):
        yield from filter(None, one_of_each)


def _rows_of(run: Run, cell: Cell, output: Output, warn: Callable[[str], None]) -> dict[str, DrawnRow]:
    try:
        folder = output.require_cell_folder(run.id, cell)
        stored, attachments = read_judgements(folder), load_spec(folder).attachments
    except (UsageError, OSError) as error:
        warn(f"the answer of {cell.id}. {error}")
        return {}
    rubrics, judge = rubrics_of(cell), run.judge and run.judge.digest  # `recheck` may have asked others since
    own = [each for each in stored if each.judge == judge and rubric_key(each.question.rubric) in rubrics]
    attached = {path: save_attachment(output, attachment) for path, attachment in attachments.items()}
    answer = _answer_key(max((each.question.chat for each in own), key=len, default=[]), attached.values())
    return {
        f"{LABELS}/{short_key(answer + judgement.question.key)}.txt": DrawnRow(
            judgement=judgement, answer=answer, control=cell.model in run.controls, attached=attached
        )
        for judgement in own
    }


def _answer_key(chat: Sequence[ChatMessage], attached: Iterable[AttachedFile] = ()) -> str:
    return short_key("".join(part.model_dump_json() for part in (*chat, *attached)))


def _prompt_and_answer(chat: Sequence[ChatMessage]) -> tuple[str, str]:
    """Return all that came before the last answer, and that answer."""
    before, answer = (chat[:-1], chat[-1].text) if chat and chat[-1].speaker == "assistant" else (chat, "")
    return before[0].text if [message.speaker for message in before] == ["user"] else _as_read(before), answer


def _as_read(chat: Sequence[ChatMessage]) -> str:
    return "\n\n".join(f"[{message.speaker}] {message.text}" for message in chat)


def write_disagreements(judge: RoleInfo, found: Sequence[tuple[LabelledRow, Judgement]], folder: Path) -> Path:
    path = folder / f"disagreements-{short_key(judge.digest)}.csv"
    with replacing(path) as file:
        file.writelines([codecs.BOM_UTF8, csv_line(["row", *NEEDED, "verdict", "reason"])])
        for row, judgement in found:
            question, sides = row.question, ("yes", "no") if row.label else ("no", "yes")
            file.write(
                csv_line([row.place, question.rubric, *_prompt_and_answer(question.chat), *sides, judgement.reason])
            )
    return path


def read_labels(paths: Sequence[Path], output: Output) -> Labels:
    """Read files that were exported or made by hand. Raises `UsageError` with the file and line."""
    samples = {name: sample for sample in load_samples(output) for name in sample.rows}
    rows, unlabelled, used = [], 0, {}
    for path in dict.fromkeys(paths):
        table = read_table(path, NEEDED, "")
        if missing := [name for name in NEEDED if name not in table.columns]:
            has = listed(one_line(name, 40) for name in table.columns if name != "id")
            raise UsageError(f"{path} has no column {missing[0]!r}. It needs {listed(NEEDED)}, and has: {has}.")
        for line, row in table.rows:
            if (label := _label(row, f"{path}:{line}")) is None:
                unlabelled += 1
                continue
            rubric, name = cell_text(row.get("rubric")), cell_text(row.get("chat")).lower()
            if not rubric.strip():
                raise UsageError(f"{path}:{line}: This row has a label but no rubric. Give each row its rubric.")
            if name in samples:
                drawn, used[id(samples[name])] = samples[name].rows[name], samples[name]
                rows.append(
                    LabelledRow(path, line, _asked(drawn.judgement.question, rubric), label, drawn.answer, drawn)
                )
            elif _CHAT_FILE.fullmatch(name):
                raise UsageError(
                    f"{path}:{line}: This row was drawn from a run, and its chat is not in {output.root / LABELS}. "
                    "Give --out the folder that it was exported from."
                )
            else:
                question = Question.of_answer(rubric, cell_text(row.get("prompt")), cell_text(row.get("answer")))
                rows.append(LabelledRow(path, line, question, label, _answer_key(question.chat)))
    if not rows:
        raise UsageError(f"{paths[0]} has no labels yet. Write yes or no in its `label` column, and save it as CSV.")
    return Labels(rows, unlabelled, {key for sample in used.values() for key in sample.rubrics})


def _label(row: Row, place: str) -> bool | None:
    written = cell_text(row.get("label")).strip()
    word = re.sub(r"[.,]0*$", "", written.lower())
    if written and word not in _WORDS:
        raise UsageError(
            f"{place}: The label {one_line(written, 40)!r} is not yes or no. Correct it, or leave it empty."
        )
    return _WORDS.get(word)


def _asked(question: Question, rubric: str) -> Question:
    """Return the run's own question, unless the person has reworded its rubric. A spreadsheet may drop apostrophes."""
    written, read = ("".join(text.replace("'", "").split()) for text in (as_text(question.rubric), rubric))
    return question if written == read else Question(rubric=rubric, chat=question.chat)
