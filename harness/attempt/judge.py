"""Asks the judge. Each question is a text-only attempt of its own, so it takes the same way as any request."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from harness.attempt.setup import CellSetup, live_setup
from harness.attempt.verdict import decided_outcome
from harness.checks.judging import JUDGE_PROMPT, question_text, read_verdict
from harness.contract.judgements import JUDGE_FOLDER, JUDGEMENTS, Judgement, Question
from harness.contract.observed import Observed
from harness.contract.outcomes import Outcome
from harness.contract.spec import Attachment, Say, Script, Spec
from harness.plan.judge import judge_info
from harness.plan.resolver import ResolvedModel
from harness.store.files import append_line
from harness.text import one_line

TRIES = 2
SECONDS = 300
_TRIED_AGAIN = ("bad-reply", "step-limit")  # beside the causes for which any cell is


class Judge:
    def __init__(
        self,
        model: ResolvedModel,
        image: str,
        run_attempt: Callable[[CellSetup, Path], Awaitable[Observed]],
        at_once: int,
    ) -> None:
        self.model = model
        self.info = judge_info(model)
        self.stopped: Outcome | None = None  # why it is asked nothing more, such as a rejected key
        self._image = image
        self._run_attempt = run_attempt
        # The first question goes alone, so that a rejected key is sent only once.
        self._places = asyncio.Semaphore(1)
        self._places_to_open = 0 if model.local else at_once - 1

    async def ask(
        self, question: Question, folder: Path, known: Iterable[Judgement] = (), attached: Mapping[str, Attachment] = {}
    ) -> Judgement:
        """Return its verdict, or why it gave none, and store that in `folder`. One that is `known` is not asked for."""
        for judgement in known:
            if judgement.judge == self.info.digest and judgement.passed is not None and judgement.question == question:
                judgement = judgement.model_copy(update={"charges": []})
                break
        else:
            async with self._places:
                judgement = await self._ask(question, attached, folder / JUDGE_FOLDER)
                while self._places_to_open:
                    self._places.release()
                    self._places_to_open -= 1
        folder.mkdir(parents=True, exist_ok=True)
        append_line(folder / JUDGEMENTS, judgement)
        return judgement

    async def _ask(self, question: Question, attached: Mapping[str, Attachment], folder: Path) -> Judgement:
        judgement = Judgement(judge=self.info.digest, question=question, problem=self.stopped)
        for number in range(0 if self.stopped else TRIES):
            setup = self._setup(question_text(question, again=number > 0), attached)
            observed = await self._run_attempt(setup, folder / secrets.token_hex(6))
            judgement.charges += [charge.model_copy(update={"role": "judge"}) for charge in observed.traffic.charges]
            problem, reply = decided_outcome(observed), observed.record.answer
            if not problem and (verdict := read_verdict(reply)):
                judgement.problem, (judgement.passed, judgement.reason) = None, verdict
                break
            ending = one_line(reply.strip().rpartition("\n")[2][-120:])
            problem = problem or Outcome("bad-reply", f"Its reply's last line is not a verdict: {ending!r}.")
            judgement.problem = problem
            if problem.rule.retry in ("stop-model", "stop-run"):
                self.stopped = problem
            if problem.rule.retry != "cell" and problem.cause not in _TRIED_AGAIN:
                break
        return judgement

    def _setup(self, text: str, attached: Mapping[str, Attachment]) -> CellSetup:
        spec = Spec(
            script=Script(turns=[Say(text=text, attach=list(map(Path, attached)))], system=JUDGE_PROMPT, tools=[]),
            attachments=dict(attached),
            models={"tested": self.model.for_cell("tested")},
            max_steps=0,
            max_seconds=SECONDS * self.model.row.time_scale,
        )
        return replace(live_setup(spec, self._image, {"tested": self.model}, None, inject_key=False), is_cell=False)
