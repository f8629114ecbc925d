"""Keeps an environment from taking all of the engine's memory, CPUs or disk, whatever its task asks for."""

from dataclasses import replace
from typing import TypeVar

from harness.attempt.environment.shell import Shell
from harness.contract.environment import Environment, Service, Services
from harness.contract.outcomes import Fault
from harness.sandbox.backend import Container, EngineInfo

WATCH_SECONDS = 5.0  # how often the disk is measured
MIN_FREE_MB = 2048  # of the engine's disk
MAX_DISK_MB = 51_200
# For a cluster, whose nodes are not known.
MAX_MEMORY_MB = 16_384
MAX_CPUS = 8

Limited = TypeVar("Limited", Environment, Service)


def within_ceiling(environment: Environment, engine: EngineInfo) -> Environment:
    """Lower what it asks for to half of the engine, but never below the defaults."""
    after = environment.after
    if after.environment:
        after = replace(after, environment=within_ceiling(after.environment, engine))
    return replace(_lowered(environment, engine, 1), after=after)


def services_within_ceiling(services: Services, engine: EngineInfo) -> Services:
    """They share one environment's ceiling."""
    return {name: _lowered(service, engine, len(services)) for name, service in services.items()}


def _lowered(asked: Limited, engine: EngineInfo, sharers: int) -> Limited:
    memory_mb, cpus = engine.memory_bytes >> 21 or MAX_MEMORY_MB, engine.cpus / 2 or MAX_CPUS
    return replace(
        asked,
        memory_mb=min(asked.memory_mb, max(memory_mb // sharers, Environment.memory_mb)),
        cpus=min(asked.cpus, max(cpus / sharers, Environment.cpus)),
        disk_mb=min(asked.disk_mb, max(MAX_DISK_MB // sharers, Environment.disk_mb)),
    )


async def require_disk_limit(container: Container, disk_mb: int, *, in_turn: bool) -> None:
    """Raise `Fault` if the container has written more than its limit. Few engines can give it a quota."""
    if await container.written_bytes() > disk_mb << 20:
        cause = "broke-environment" if in_turn else "broke-limit"
        raise Fault(cause, f"The environment wrote more than its limit of {disk_mb:,} MiB (`disk_mb`).")


async def require_free_space(cell: Container) -> None:
    """Raise `Fault` if the engine is nearly full. It asks the driver's container, which no model can alter."""
    try:
        said = await Shell(cell, None).housekeep("measure the free space", "stat -f -c '%a %S' /")
        blocks, block_bytes = map(int, said.split())
    except (Fault, ValueError):  # the cell is ending
        return
    if blocks * block_bytes < MIN_FREE_MB << 20:
        reason = f"The engine's disk has under {MIN_FREE_MB:,} MiB free, so the environment was stopped."
        raise Fault("no-room", f"{reason} Free some of it, then use --resume.")
