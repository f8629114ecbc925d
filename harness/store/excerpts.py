"""Cuts a cell's question and answer to what a run file has room for. The cell's folder keeps them whole."""

from harness.contract.results import Cell, Run

CUT = " [...] "  # in ASCII, since one wider character doubles the memory of the whole text
MAX_CHARACTERS = 4000
MIN_CHARACTERS = 160
RUN_CHARACTERS = 16_000_000  # of all of a run's answers, which every reader of its file holds in memory


def excerpt(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Leave out the middle of a long text, since an answer's conclusion is at one end or the other."""
    if len(text) <= limit:
        return text
    half = (limit - len(CUT)) // 2
    return text[:half] + CUT + text[-half:]


def with_excerpts(cell: Cell, run: Run) -> Cell:
    """Give a cell its share of the room. Each shard knows the whole plan, so a merged run fits too."""
    share = RUN_CHARACTERS // max(1, len(run.models) * len(run.tasks) * run.trials)
    limit = max(MIN_CHARACTERS, min(share, MAX_CHARACTERS))
    return cell.model_copy(update={"question": excerpt(cell.question, limit), "answer": excerpt(cell.answer, limit)})
