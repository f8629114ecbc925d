"""Plays the person with a model that is told the script's brief, and sees the chat with the sides swapped."""

from conch import events as conch
from conch.assistant import Conch
from conch.engines.base import Engine
from conch.events import Listener, Stopped
from conch.history import History, Reply, UserMessage
from conch.limits import Limits
from conch.turn import Turn
from harness.cell.person import Speaker
from harness.cell.tap import Tap
from harness.contract.outcomes import Fault
from harness.contract.spec import Say, Script
from harness.contract.tools import suggestion
from harness.contract.user import OPENING, SILENCE, USER_STOPPED, user_prompt


class SimulatedUser:
    """Speaks once the `scripted` turns are over. Whatever goes wrong with its model is raised as `user-failed`."""

    def __init__(
        self,
        script: Script,
        scripted: Speaker,
        assistant: Conch,
        engine: Engine,
        limits: Limits,
        tap: Tap,
        count: Listener,
    ) -> None:
        self._script = script
        self._scripted = scripted
        self._assistant = assistant
        self._engine = engine
        self._limits = limits
        self._tap = tap
        self._count = count
        self._messages = 0
        self._toolbox = assistant.persons_toolbox(self._record)
        given = [tool.name for tool in self._toolbox.originals.values()]
        for name in (name for name in script.user_tools if name not in given):
            advice = suggestion(name, [tool.name for tool in assistant.toolbox.originals.values() if tool.app])
            raise Fault("task-crash", f"`user_tools` has {name!r}, which no app or function offers. {advice}")
        earlier = script.earlier_chat
        self._chat: History = [] if earlier and earlier[0].role == "assistant" else [UserMessage(OPENING)]
        for message in earlier:
            self._add(Reply(message.text) if message.role == "user" else UserMessage(message.text))

    async def next_message(self, answer: str | None) -> Say | None:
        if answer is not None:
            self._add(UserMessage(answer if answer.strip() else SILENCE))
        if say := await self._scripted.next_message(answer):
            self._add(Reply(say.text))
            return say
        if self._messages == self._script.max_turns:
            self._tap.write("note", name="max-turns", text=f"The user has sent {self._messages}, which is the limit.")
            return None
        text = await self._write()
        if not any(word in text for word in self._script.stop_words):
            self._messages += 1
            return Say(text=text)
        self._tap.write("note", name=USER_STOPPED, text=text)
        if answer is None:
            raise Fault("user-failed", "The simulated user ended the chat before the model could speak.")
        return None

    def _add(self, message: UserMessage | Reply) -> None:
        """Join two messages of one side, which some providers refuse."""
        if self._chat and type(self._chat[-1]) is type(message):
            self._chat[-1].text += f"\n\n{message.text}"
        else:
            self._chat.append(message)

    async def _write(self) -> str:
        script = self._script
        turn = Turn(
            system=user_prompt(script.user or "", script.user_guidelines, script.stop_words[0]),
            history=list(self._chat),
            chat=self._chat,
            toolbox=self._toolbox,
            limits=self._limits,
            listener=self._record,
            model=self._engine.model,
            effort="default",
            describer=None,
            home=self._assistant.home,
            verbatim=True,
        )
        self._tap.role = "user"
        try:
            await self._engine.respond(turn)
        except Stopped as stopped:
            if stopped.cause == "app-failed":
                raise
            raise Fault("user-failed", f"The simulated user failed. {stopped}") from None
        finally:
            self._tap.role = "tested"
        if text := self._chat[-1].text.strip():
            return text
        raise Fault("user-failed", "The simulated user failed. Its reply was empty.")

    def _record(self, event: conch.ConchEvent) -> None:
        """Keep only the calls. As replies, its words could be taken for the model's answer."""
        if isinstance(event, conch.Called | conch.Answered):
            self._tap(event)
        self._count(event)
