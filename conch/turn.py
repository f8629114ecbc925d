"""One turn, as an engine sees it: the chat so far, the tools, and the way to use one."""

from dataclasses import dataclass

from conch.context import clipped
from conch.events import Answered, Listener
from conch.history import Call, History, Reply, Result
from conch.home import Home
from conch.limits import Limits
from conch.model import EngineModel
from conch.modes import Effort
from conch.toolbox import Toolbox
from conch.vision import Describer, in_words


@dataclass
class Turn:
    system: str
    history: History  # as the model is sent it
    chat: History  # as it is kept
    toolbox: Toolbox
    limits: Limits
    listener: Listener
    model: EngineModel
    effort: Effort
    describer: Describer | None
    home: Home

    def add(self, reply: Reply) -> None:
        self.history.append(reply)
        self.chat.append(reply)
        self.listener(reply)

    async def use(self, call: Call, problem: str | None = None) -> Result:
        """Runs a call if the approver agrees. Raises `Stopped` at the step limit, or when it is stuck.

        A call with a `problem` is counted and judged like any other, but never run.
        """
        self.limits.take_step()
        result = await self.toolbox.run(call, problem)
        if result.images and not self.model.sees:
            result = await in_words(result, self.describer, self.listener)
        call.result = clipped(result, self.model, self.listener)
        self.listener(Answered(call))
        self.limits.stop_if_stuck(call)
        return call.result.seen_by(self.model)
