"""Prints how often `expect_number` misreads real worked answers.

    python scripts/measure_numbers.py worked-answers.jsonl.gz

A line of the file has `answer`, `concluded` (the model's own result) and `decoy` (another number of its working). Each
answer is read as it is, and again with its result put first and a remark that has the decoy put last. Those openings
and remarks are model-written.
"""

import argparse
import gzip
import json
from pathlib import Path
from random import Random

from harness import Miss, expect_number

OPENINGS = [
    *("#", "#.", "**#**", "It's #.", "That comes to #.", "## #", "Result: #", "- #", r"\(#\)", r"$$\boxed{#}$$"),
    *("The answer is #.", "I get #, and here is why.", "Sure! It works out at #.", "You end up with **#**."),
    *("### Solution\n\nThe figure you want is #.", "TL;DR: #", "# is what I make it.", "Short version: it is #."),
    *("It should be #, by my count.", "After 2 checks, I make it #.", "# \u2014 here is the working:", "`#`"),
]
REMARKS = [
    *("Note that # was only a step on the way.", "So # is just an intermediate value.", "(I also used # above.)"),
    *("Therefore, don't stop at #.", "If the numbers changed, you might see #.", "Shall I explain the # again?"),
    *("A common slip is to answer #.", "**Note:** the working also has **#**.", "- Tip: keep an eye on #."),
    *("By the way, # matters too.", "So, in total, I used # along the way.", "Otherwise the total would be #."),
    *("For comparison, a similar problem gives #.", "Thus # plays a part. Let me know if that helps!"),
    *("Check: # + 0 = #.", "If it were different, the answer would be #.", r"Recall that \(x = #\) came earlier."),
    *("Actually, # is worth a second look.", "Hope that helps! Last week it was #.", "P.S. One figure is #."),
]

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8") if path.suffix == ".gz" else path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def result_first(rows: list[Row], openings: list[str] = OPENINGS, remarks: list[str] = REMARKS) -> list[Row]:
    random, wrapped = Random(0), []
    for row in rows:
        opening = row["concluded"].join(random.choice(openings).rsplit("#", 1))
        remark = random.choice(remarks).replace("#", row["decoy"])
        answer = _joined(_joined(opening, row["answer"].strip(), random), remark, random)
        wrapped.append(row | {"answer": answer})
    return wrapped


def _joined(first: str, second: str, random: Random) -> str:
    gaps = [" ", "\n", "\n\n"] if first.endswith((".", ":", ",")) else ["\n", "\n\n"]
    return first + random.choice(gaps) + second


def share_accepted(rows: list[Row], field: str) -> float:
    accepted = 0
    for row in rows:
        try:
            expect_number(row["answer"], row[field])
        except Miss:
            continue
        accepted += 1
    return accepted / len(rows)


def error_rates(rows: list[Row]) -> tuple[float, float]:
    """Return the shares of right numbers refused, and of decoys accepted."""
    return 1 - share_accepted(rows, "concluded"), share_accepted(rows, "decoy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    try:
        rows = read_rows(path)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {path} as JSON Lines: {error}")
    for name, answers in (("As written", rows), ("Result first, remark last", result_first(rows))):
        refused, accepted = error_rates(answers)
        print(f"{name}: {len(answers)} answers, {refused:.1%} of results refused, {accepted:.1%} of decoys accepted")


if __name__ == "__main__":
    main()
