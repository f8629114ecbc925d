"""Stores the answers that were drawn for labelling in `labels/`, and what labels say of a judge in `calibration/`."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from harness.analysis.calibration import Calibration, Label, corrected_rates
from harness.contract.judgements import Judgement
from harness.contract.results import Run
from harness.contract.roles import RoleInfo
from harness.contract.spec import Attachment
from harness.errors import UsageError
from harness.store.files import read_model, replacing, write_atomically
from harness.store.layout import PRIVATE, Output

log = logging.getLogger(__name__)

LABELS, CALIBRATION = "labels", "calibration"
# A stored run is data, so it cannot choose a suffix that would make a program of the file.
_SUFFIXES = {f"image/{kind}": f".{kind}" for kind in ("png", "jpeg", "gif", "webp")} | {"application/pdf": ".pdf"}


class AttachedFile(BaseModel):
    name: str = Field(pattern=r"^[0-9a-f]{16}\.\w+$", description="Of its copy in `labels/`.")
    media_type: str


class DrawnRow(BaseModel):
    judgement: Judgement
    answer: str = Field(pattern="^[0-9a-f]{16}$", description="The same for all the rubrics of one cell.")
    control: bool = False
    attached: dict[str, AttachedFile] = Field(default={}, description="By their paths in the suite.")


class Sample(BaseModel):
    """Keeps each row's question as the judge got it, since a spreadsheet cuts and rewrites text."""

    rubrics: list[str] = Field(description="Of all the answers that could have been drawn.")
    rows: dict[str, DrawnRow] = Field(description="By the `chat` cell of each.")


def short_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def own_folder(output: Output, name: str) -> Path:
    """Make a folder of the root that only this user can read."""
    output.root.mkdir(mode=PRIVATE, parents=True, exist_ok=True)
    folder = output.own(output.root / name)
    folder.mkdir(mode=PRIVATE, exist_ok=True)
    return folder


def save_attachment(output: Output, attachment: Attachment) -> AttachedFile:
    name = hashlib.sha256(attachment.data).hexdigest()[:16] + _SUFFIXES.get(attachment.media_type, ".bin")
    with replacing(own_folder(output, LABELS) / name) as file:
        file.write(attachment.data)
    return AttachedFile(name=name, media_type=attachment.media_type)


def load_attachment(output: Output, file: AttachedFile) -> Attachment:
    return Attachment(media_type=file.media_type, data=output.own(output.root / LABELS / file.name).read_bytes())


def save_sample(output: Output, sample: Sample) -> None:
    text = sample.model_dump_json()
    write_atomically(own_folder(output, LABELS) / f"{short_key(text)}.json", text)


def load_samples(output: Output) -> list[Sample]:
    paths = sorted(output.root.glob(f"{LABELS}/{'[0-9a-f]' * 16}.json"))
    return [read_model(output.own(path), Sample, "a sample of answers") for path in paths]


def save_labels(output: Output, judge: RoleInfo, labels: Sequence[Label], drawn_from: Iterable[str]) -> None:
    own_folder(output, CALIBRATION)
    calibration = _load(output, judge) or Calibration(judge=judge.model)
    write_atomically(_path(output, judge), calibration.updated(labels, drawn_from).model_dump_json())


def apply_calibration(run: Run, output: Output) -> Run:
    """Correct a run's rates by today's calibration of its judge. If there is none here, it keeps what it has."""
    try:
        if run.judge and (calibration := _load(output, run.judge)):
            run.corrected = corrected_rates(run, calibration)
    except UsageError as error:  # which must not cost a run its file
        log.warning(error)
    return run


def _load(output: Output, judge: RoleInfo) -> Calibration | None:
    path = _path(output, judge)
    what = "a calibration (delete it, and run `conch-eval calibrate` again)"
    return read_model(path, Calibration, what) if output.has_file(path) else None


def _path(output: Output, judge: RoleInfo) -> Path:
    return output.root / CALIBRATION / f"{short_key(judge.digest)}.json"  # a stored digest may be any text
