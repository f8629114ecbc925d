"""Plays one script against Conch, and leaves the record in the volume."""

import errno
import gc
import os
import traceback
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import conch
import harness.cell
from conch.assistant import Conch, start_conch
from conch.engines import engine_for
from conch.engines.base import ApiEngine, Engine
from conch.events import ConchEvent, Stopped
from conch.home import Home
from conch.limits import Limits
from conch.model import EngineModel
from harness.cell.chat_limits import ChatLimits
from harness.cell.chat_setup import attachments_of, chat_so_far, settings_for
from harness.cell.environment import EnvironmentClient
from harness.cell.home import UnsafeStart, approver_for, installed_versions, prepare_home, stored_state, throwaway_home
from harness.cell.link import Link, listen_for_bridges
from harness.cell.person import ScriptedPerson, Speaker
from harness.cell.proxy import ProxyListener
from harness.cell.relay import Relay
from harness.cell.site import Site, fixture_variables
from harness.cell.tap import Tap, encodable
from harness.cell.user import SimulatedUser
from harness.cell.workspace import give_git_a_user, pack, run_setup, write_files
from harness.contract.events import STATE, TOOLS, VERSIONS
from harness.contract.frames import FrameKind
from harness.contract.outcomes import Fault
from harness.contract.remote import REMOTE_SOCKET
from harness.contract.roles import Role
from harness.contract.spec import OUT, RELAY, CellModel, Spec, agent_path
from harness.contract.tools import OfferedTool, OfferedTools, declared_arguments
from harness.contract.workspace import WORKSPACE_ARCHIVE

ENGINE_START_SECONDS = 60  # for an SDK, a program or an agent to get as far as its first request


async def main() -> NoReturn:
    link = Link()
    spec = Spec.model_validate_json(await link.spec)
    # Programs that the task brings use the loopback for the proxy, and their stray requests are not the model's.
    keys = [_key_of(model, os.environ) for model in spec.models.values()] if spec.proxy or spec.services else []
    tap = Tap(Path(OUT))
    await Relay(link, keys, lambda: tap.written).start()
    if spec.proxy:
        proxy = ProxyListener(link, spec.proxy, spec.services)
        await proxy.start()
        if spec.agent and not spec.agent.conch_tools and not spec.services:
            await proxy.forward_agents_ports()
    if any(app.remote for app in spec.apps.values()):
        await listen_for_bridges(REMOTE_SOCKET, partial(link.tunnel, FrameKind.SESSION))
    driver = Driver(spec, tap, link)
    link.on_clock = driver.set_time_left
    await driver.run()


class Driver:
    def __init__(self, spec: Spec, tap: Tap, link: Link, variables: Mapping[str, str] = os.environ) -> None:
        self._link = link
        self._variables = variables
        self._spec = spec
        self._tap = tap
        self._person = ScriptedPerson(spec.script)
        self._chat_limits = ChatLimits(spec.script)
        self._home: Home | None = None
        self._environment = EnvironmentClient(link, spec.environment) if spec.environment else None
        self._limits = {role: Limits(spec.max_steps, spec.max_seconds) for role in spec.models}

    def set_time_left(self, seconds: float | None) -> None:
        """Move the deadline. The host keeps the clock, because only it knows how long the gateway made us wait."""
        for limits in self._limits.values():
            limits.set_time_left(seconds)

    async def run(self) -> NoReturn:
        script = self._spec.script
        try:
            self._home = home = self._new_home()
            settings = replace(settings_for(script, self._spec.descriptions), terminal=self._environment)
            site = await self._prepare(home)
            approver = approver_for(
                self._spec.permission_mode, home, settings.search, in_environment=bool(self._environment)
            )
            async with start_conch(home, self._person, approver, self._listen, settings) as assistant:
                # The cell ends inside the block, so that an app that is slow to close cannot hold it up.
                try:
                    self._record_tools(assistant)
                    ending, reason = await self._play(assistant, site)
                    if self._environment:
                        await self._environment.finish()
                    elif script.needs_workspace:
                        Path(OUT, WORKSPACE_ARCHIVE).write_bytes(pack(home.workspace))
                except Exception as error:
                    self._end(*cause_of(error))
                self._end(ending, reason)
        except Exception as error:
            self._end(*cause_of(error))

    def _listen(self, event: ConchEvent) -> None:
        self._tap(event)
        self._chat_limits.count(event)

    def _new_home(self) -> Home:
        return throwaway_home()

    async def _prepare(self, home: Home) -> Site | None:
        script = self._spec.script
        variables = fixture_variables(script)
        if self._spec.proxy:
            variables |= self._spec.proxy.variables()
        guarded = bool(self._spec.agent or self._environment)
        site = Site(script.site, variables, guarded=guarded) if script.site else None
        if self._environment:
            self._spec.apps |= await self._environment.listen_for_apps()
        prepare_home(home, self._spec, variables, site.headers if site else {})
        if versions := installed_versions(self._spec.apps):
            Path(OUT, VERSIONS).write_text(versions, encoding="utf-8")
        write_files(home.workspace, script.files, self._spec.executables)
        if script.setup is not None:
            give_git_a_user()
            await run_setup(script.setup, home.workspace, variables)
        if site:
            self._tap.logs["The site"] = site.log
            await site.start()
        if self._environment:  # last, so that the driver's ports are taken
            await self._environment.start()
        return site

    def _record_tools(self, assistant: Conch) -> None:
        offered = [
            OfferedTool(
                name=name,
                original_name=encodable(tool.name),
                app=tool.app,
                arguments=encodable(declared_arguments(tool.schema)),
            )
            for name, tool in assistant.toolbox.originals.items()
        ]
        seen = {(tool.app, tool.original_name) for tool in offered}
        for app_name, app in self._spec.apps.items():
            unseen = [name for name in app.later_tools if (app_name, name) not in seen]
            offered += [OfferedTool(name=name, original_name=name, app=app_name) for name in unseen]
        self._tap.store(TOOLS, OfferedTools(offered).model_dump_json().encode(), anew=True)

    async def _play(self, assistant: Conch, site: Site | None) -> tuple[str, str]:
        """Play the turns, and return an ending that the check is to judge, with its reason. Any other is raised."""
        try:
            await self._converse(assistant, site)
        except Exception as error:
            ending, reason = cause_of(error)
            if not self._spec.script.is_checked_after(ending):
                raise Fault(ending, reason) from None
            return ending, reason
        return "done", ""

    async def _converse(self, assistant: Conch, site: Site | None) -> None:
        engines = {role: self._engine(role) for role in self._spec.models}
        _start_collecting_garbage()
        describer = engines.get("describer")
        if not isinstance(describer, ApiEngine):
            describer = None
        assistant.new_chat(chat_so_far(self._spec.script))
        for message in self._spec.script.earlier_chat:
            self._tap.write("history", name=message.role, text=message.text)
        self.set_time_left(self._spec.max_seconds + ENGINE_START_SECONDS)  # until the host starts the clock
        person, answer = self._speaker(assistant, engines), None
        try:
            while say := await person.next_message(answer):
                self._chat_limits.require_room()
                self._tap.role = say.to
                if say.new_chat:
                    assistant.new_chat()
                answer = await assistant.send(
                    say.text, engines[say.to], self._limits[say.to], describer, attachments_of(say, self._spec)
                )
                self._chat_limits.require_room()
            self._chat_limits.require_room()
        finally:
            self._record_tools(assistant)  # an app may have added some
            if site:
                site.require_running()

    def _speaker(self, assistant: Conch, engines: Mapping[Role, Engine]) -> Speaker:
        script, count = self._spec.script, self._chat_limits.count
        if script.user is None:
            return self._person
        return SimulatedUser(script, self._person, assistant, engines["user"], self._limits["user"], self._tap, count)

    def _engine(self, role: Role) -> Engine:
        model = self._engine_model(self._spec.models[role])
        if role == "tested" and self._spec.agent:
            from harness.cell.agent import AgentEngine  # a web server, which other cells do without

            path = agent_path(model.key) if self._spec.shares_loopback else ""
            return AgentEngine(model, self._link, path, conch_tools=self._spec.agent.conch_tools)
        return engine_for(model)

    def _engine_model(self, model: CellModel) -> EngineModel:
        settings = model.model_dump(include={"temperature", "effort", "max_output_tokens"})
        key = _key_of(model, self._variables)
        return EngineModel(model.provider, model.model, RELAY, key, model.context, model.sees, **settings)

    def _end(self, cause: str, reason: str = "") -> NoReturn:
        try:
            if self._home:
                self._tap.store(STATE, stored_state(self._home).model_dump_json().encode(), anew=True)
            self._tap.save_logs()
            self._tap.write("end", name=cause, text=reason)
        except OSError as error:
            self._exit(error.errno or 1)  # the only way left to say that the disk is full
        self._exit(0)

    def _exit(self, status: int) -> NoReturn:
        # The container's end takes the browser and the apps with it, sooner than asking each to close.
        os._exit(status)


def _key_of(model: CellModel, variables: Mapping[str, str]) -> str:
    return variables[model.key_variable] if model.key_variable else model.stand_in or ""


def _start_collecting_garbage() -> None:
    if not gc.isenabled():
        gc.freeze()  # so that no collection goes through what has been imported
        gc.set_threshold(50_000)  # more imports may follow, such as the browser's
        gc.enable()


def cause_of(error: BaseException) -> tuple[str, str]:
    match error:
        case BaseExceptionGroup():
            return cause_of(error.exceptions[0])
        case Stopped():
            return error.cause, str(error)
        case Fault():
            return error.outcome.cause, error.outcome.reason
        case OSError(errno=errno.ENOSPC | errno.EFBIG):
            return "out-of-space", f"The cell could not write a file: {error.strerror}."
        case UnsafeStart():
            return "unsafe-start", f"The driver refused to start: {error}"
    traceback.print_exception(error)
    what = f"{type(error).__name__}: {error}"
    # A library's error belongs to whoever called it, and Conch and the driver call each other.
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(Path(conch.__file__).parent):
            return "conch-crash", f"Conch crashed at {path}:{frame.lineno}: {what}"
        if path.is_relative_to(Path(harness.cell.__file__).parent):
            return "harness-crash", f"The driver crashed at {path}:{frame.lineno}: {what}"
    return "harness-crash", f"The driver crashed: {what}"
