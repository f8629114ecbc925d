"""One turn, as an engine sees it: the chat so far, the tools, and the way to use one."""

from dataclasses import dataclass

from conch.context import clipped
from conch.events import Answered, Listener
from conch.history import Call, History, Reply, Result, UserMessage
from conch.home import Home
from conch.limits import Limits
from conch.model import Model
from conch.toolbox import Toolbox
from conch.vision import Describer, in_words


@dataclass
class Turn:
    system: str
    history: History
    toolbox: Toolbox
    limits: Limits
    listener: Listener
    model: Model
    describer: Describer | None
    home: Home

    def add(self, message: UserMessage | Reply) -> None:
        self.history.append(message)
        self.listener(message)

    async def use(self, call: Call, problem: str | None = None) -> Result:
        """Runs a call if the approver agrees. Raises `Stopped` at the step limit.

        A call with a `problem` is counted and judged like any other, but never run.
        """
        self.limits.take_step()
        result = await self.toolbox.run(call, problem)
        if result.images and not self.model.sees:
            result = await in_words(result, self.describer, self.listener)
        call.result = clipped(result, self.model, self.listener)
        self.listener(Answered(call))
        return call.result
