"""Plays one script against Conch and leaves the record in the volume."""

import asyncio
import errno
import os
import traceback
from pathlib import Path
from typing import NoReturn

from conch.assistant import Conch, start_conch
from conch.engines import engine_for
from conch.engines.base import ApiEngine, Engine
from conch.events import Stopped
from conch.home import Home
from conch.limits import Limits
from conch.model import EngineModel
from harness.cell.chat_setup import chat_so_far, settings_for
from harness.cell.home import UnsafeStart, approver_for, furnish, stored_state, throwaway_home
from harness.cell.link import Link
from harness.cell.person import ScriptedPerson
from harness.cell.relay import Relay
from harness.cell.site import Site, fixture_environment
from harness.cell.tap import Tap
from harness.contract.events import STATE
from harness.contract.outcomes import Fault
from harness.contract.spec import OUT, RELAY, CellModel, Role, Spec


async def main() -> NoReturn:
    link = Link()
    spec = Spec.model_validate_json(await link.spec)
    await Relay(link).start()
    driver = Driver(spec, Tap(Path(OUT)), link)
    link.on_clock = driver.set_time_left
    await driver.run()


class Driver:
    def __init__(self, spec: Spec, tap: Tap, link: Link) -> None:
        self._link = link
        self._spec = spec
        self._tap = tap
        self._home: Home | None = None
        self._limits = {say.to: Limits(spec.max_steps, spec.max_seconds) for say in spec.script.turns}

    def set_time_left(self, seconds: float | None) -> None:
        """The host keeps the clock, because only it knows how long the gateway made us wait."""
        for limits in self._limits.values():
            limits.set_time_left(seconds)

    async def run(self) -> NoReturn:
        script = self._spec.script
        try:
            self._home = throwaway_home()
            environment = fixture_environment(script)
            site = Site(script.site, environment, guarded=bool(self._spec.agent)) if script.site else None
            furnish(self._home, self._spec, environment, site.headers if site else {})
            settings = settings_for(script.scene)
            approver = approver_for(self._spec.permission_mode, self._home, settings.search)
            engines = asyncio.create_task(self._engines())  # their SDKs are imported while the apps start
            async with start_conch(self._home, ScriptedPerson(script), approver, self._tap, settings) as conch:
                conch.new_chat(chat_so_far(script.scene))
                try:
                    await self._converse(conch, await engines, site)
                except Exception as error:
                    self._end(*_cause_of(error))
                self._end("done")
        except Exception as error:
            self._end(*_cause_of(error))

    async def _converse(self, conch: Conch, engines: dict[Role, Engine], site: Site | None) -> None:
        describer = engines.get("describer")
        if site:
            await site.wait_until_up()
        try:
            for say in self._spec.script.turns:
                self._tap.role = role = say.to
                if say.new_chat:
                    conch.new_chat()
                eyes = describer if isinstance(describer, ApiEngine) else None
                await conch.send(say.text, engines[role], self._limits[role], eyes)
        finally:
            if site:
                site.require_running()

    async def _engines(self) -> dict[Role, Engine]:
        return {role: self._engine(role) for role in self._spec.models}

    def _engine(self, role: Role) -> Engine:
        model = _model(self._spec.models[role])
        if role == "tested" and self._spec.agent:
            from harness.cell.agent import AgentEngine  # a web server, which other cells do without

            return AgentEngine(model, self._link)
        return engine_for(model)

    def _end(self, cause: str, reason: str = "") -> NoReturn:
        try:
            if self._home:
                Path(OUT, STATE).write_text(stored_state(self._home).model_dump_json(), encoding="utf-8")
            self._tap.write("end", name=cause, text=reason)
        except OSError as error:
            os._exit(error.errno or 1)  # the only way left to say that the disk is full
        # The container's end takes the browser and the apps with it, sooner than asking each to close.
        os._exit(0)


def _model(seat: CellModel) -> EngineModel:
    key = os.environ[seat.key_variable] if seat.key_variable else seat.stand_in or ""
    settings = seat.model_dump(include={"temperature", "effort", "max_output_tokens"})
    return EngineModel(seat.provider, seat.model, RELAY, key, seat.context, seat.sees, **settings)


def _cause_of(error: BaseException) -> tuple[str, str]:
    match error:
        case BaseExceptionGroup():
            return _cause_of(error.exceptions[0])
        case Stopped():
            return error.cause, str(error)
        case Fault():
            return error.outcome
        case OSError(errno=errno.ENOSPC | errno.EFBIG):
            return "out-of-space", f"The cell could not write a file: {error.strerror}."
        case UnsafeStart():
            return "unsafe-start", f"The driver refused to start: {error}"
    traceback.print_exception(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return "conch-crash", f"Conch crashed at {place.filename}:{place.lineno}: {type(error).__name__}: {error}"
