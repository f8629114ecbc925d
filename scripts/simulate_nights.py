"""Measures the rule for regressions: seeded nights of made-up cells, through `RerunChooser` and `review`."""

import argparse
import gc
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import exp, log
from statistics import fmean
from typing import Literal

from harness.analysis.regressions.reruns import RerunChooser
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.contract.results import Cell, Run
from harness.contract.review import EVERY_MODEL, EVERY_TASK

Pair = tuple[str, str]

MODELS = [f"m{number}" for number in range(10)]
TASKS = [f"t{number}" for number in range(11)]
PAIRS = [(model, task) for model in MODELS for task in TASKS]
HISTORY = 30  # nights
EASY, HARD = 0.99, 0.09  # the chance of a pass on each kind of input, where misses depend on the input


@dataclass(frozen=True)
class World:
    """Says how cells pass and miss."""

    rates: dict[Pair, float]
    drift: float = 0  # the standard deviation of a shift in log odds that all pairs share for one night
    hard_for: Literal["one model", "every model"] | None = None  # whom a hard input is hard for, if any input is
    changing_seed: bool = False
    trials: int = 1

    def with_rate(self, rate: float, pairs: Sequence[Pair]) -> "World":
        """Return the world after these pairs have fallen."""
        return replace(self, rates=self.rates | dict.fromkeys(pairs, rate))


def evenly(low: float, high: float) -> World:
    """Spread the pairs' pass rates evenly over a range."""
    return World({pair: low + (high - low) * index / (len(PAIRS) - 1) for index, pair in enumerate(PAIRS)})


@dataclass
class Night:
    """Holds what one night reported."""

    alarms: list[Pair]  # the findings that fail the gate, those still standing from an earlier night included
    extra: float  # reruns, as a share of the planned cells
    new_misses: int  # what a plain comparison with the night before would report


@cache
def _cell(pair: Pair, trial: int, passed: bool, values_trial: int | None = None) -> Cell:
    model, task = pair
    name = f"{model}.{task}.{trial}"
    return Cell(
        id=name, model=model, task=task, trial=trial, status="pass" if passed else "fail", values_trial=values_trial
    )


@dataclass
class Nightly:
    """Makes one run after another, each with the last as its baseline."""

    name: str  # decides which inputs are hard
    luck: random.Random
    nights: int = 0
    last: Run | None = None

    def branch(self, name: object) -> "Nightly":
        """Return a copy that has the same history and inputs, and its own luck from here on."""
        return replace(self, luck=random.Random(f"{self.name}/{name}"))

    def night(self, world: World) -> Night:
        """Make one run, with its reruns and its review."""
        self.nights += 1
        seed = self.luck.getrandbits(32) if world.changing_seed else 0
        shift = self.luck.gauss(0, world.drift)

        def cell(pair: Pair, trial: int, values_trial: int | None = None) -> Cell:
            chance = self._chance(world, pair, f"{seed}/{values_trial or trial}", shift)
            return _cell(pair, trial, self.luck.random() < chance, values_trial)

        cells = [cell(pair, trial + 1) for pair in world.rates for trial in range(world.trials)]
        run = Run(id=f"night-{self.nights:05}", seed=seed, trials=world.trials, cells=cells)
        chooser, trials = RerunChooser(run, self.last), dict.fromkeys(world.rates, world.trials)
        while wanted := chooser.wanted(run):
            for model, task, values_trial in wanted:
                trials[model, task] += 1
                run.reruns.append(cell((model, task), trials[model, task], values_trial))
        run.review = review(run, self.last, Rules())
        passed = {cell.id for cell in self.last.cells if cell.status == "pass"} if self.last else set()
        self.last = run
        return Night(
            alarms=[(found.model, found.task) for found in run.review.findings if found.kind == "regression"],
            extra=len(run.reruns) / len(cells),
            new_misses=sum(cell.status == "fail" and cell.id in passed for cell in cells),
        )

    def _chance(self, world: World, pair: Pair, values: str, shift: float) -> float:
        rate = world.rates[pair]
        if world.hard_for:
            whose = pair if world.hard_for == "one model" else pair[1]
            difficulty = random.Random(f"{self.name}/{whose}/{values}").random()
            return HARD if difficulty < (EASY - rate) / (EASY - HARD) else EASY
        return 1 / (1 + exp(-log(rate / (1 - rate)) - shift)) if shift else rate


def with_history(world: World, name: str, nights: int = HISTORY) -> Nightly:
    """Play the nights that come before anything is counted."""
    nightly = Nightly(name, random.Random(name))
    for _ in range(nights):
        nightly.night(world)
    return nightly


def quiet_nights(world: World, histories: Sequence[Nightly], nights: int) -> list[Night]:
    """Play so many nights after each history with nothing changed, so that every alarm is false."""
    branches = [history.branch("quiet") for history in histories]
    return [nightly.night(world) for nightly in branches for _ in range(nights)]


def one_pair(number: int) -> Pair:
    """Choose another pair for each fall. 37 has no factor in common with 110."""
    return PAIRS[number * 37 % len(PAIRS)]


def one_model(number: int) -> Pair:
    """Choose another model for each fall."""
    return MODELS[number % len(MODELS)], EVERY_TASK


def every_pair(_number: int) -> Pair:
    """Choose the whole run."""
    return EVERY_MODEL, EVERY_TASK


def caught(
    world: World, histories: Sequence[Nightly], falls: int, scope: Callable[[int], Pair], rate: float, nights: int
) -> float:
    """Return the share of falls to `rate` that have a finding within so many nights.

    Only a finding for just what fell counts: a model's fall is not caught by one for a pair, or for the whole run.
    """
    found = 0
    for number in range(falls):
        model, task = scope(number // len(histories))
        fallen = [pair for pair in PAIRS if model in (EVERY_MODEL, pair[0]) and task in (EVERY_TASK, pair[1])]
        after, nightly = world.with_rate(rate, fallen), histories[number % len(histories)].branch(f"{rate}/{number}")
        found += any((model, task) in nightly.night(after).alarms for _ in range(nights))
    return found / falls


class Tables:
    """Plays each row of the tables in docs/statistics.md. `size` scales every sample."""

    def __init__(self, seed: int, size: float) -> None:
        self._seed, self._size = seed, size

    def _scaled(self, number: int) -> int:
        return max(1, round(number * self._size))

    def _histories(self, label: str, world: World, number: int, nights: int = HISTORY) -> list[Nightly]:
        return [with_history(world, f"{self._seed}/{label}/{start}", nights) for start in range(self._scaled(number))]

    def _caught(
        self, world: World, histories: list[Nightly], falls: int, scope: Callable[[int], Pair], rate: float, nights: int
    ) -> str:
        falls = self._scaled(falls)
        return f"{caught(world, histories, falls, scope, rate, nights):.1%} of {falls:,} falls"

    def targets(self) -> Iterator[str]:
        """Yield the rows for independent pairs."""
        steady, uneven, strong, weak = evenly(0.9, 0.9), evenly(0.3, 1), evenly(0.95, 0.95), evenly(0.7, 0.7)
        histories = self._histories("steady", steady, 20)
        nights = quiet_nights(steady, histories, 40)
        uneven_nights = quiet_nights(uneven, self._histories("uneven", uneven, 10), 60)
        yield "| Independent pairs | Measured | Target |\n|---|---|---|"
        yield f"| False alarms a night, every pair at 90% | {_alarms(nights)} | at most 0.03 |"
        yield f"| False alarms a night, pairs from 30% to 100% | {_alarms(uneven_nights)} | at most 0.04 |"
        yield f"| Extra cells, every pair at 90% | {_extra(nights)} | at most 40% |"
        yield f"| Extra cells, pairs from 30% to 100% | {_extra(uneven_nights)} | |"
        yield f"| New misses a night, every pair at 90% | {fmean(night.new_misses for night in nights):.1f} | |"
        share = self._caught(weak, self._histories("weak", weak, 1), 110, one_pair, 0, 3)
        yield f"| One pair falls from 70% to 0, caught by night 3 | {share} | 98% |"
        strong_histories = self._histories("strong", strong, 4)
        share = self._caught(strong, strong_histories, 300, one_pair, 0.2, 3)
        yield f"| One pair falls from 95% to 20%, caught by night 3 | {share} | 95% |"
        share = self._caught(strong, strong_histories, 400, one_pair, 0.5, 7)
        yield f"| One pair falls from 95% to 50%, caught by night 7 | {share} | 85% |"
        share = self._caught(steady, histories, 200, one_model, 0.6, 3)
        yield f"| One model falls from 90% to 60% on its 11 tasks, caught by night 3 | {share} | 95% |"
        share = self._caught(steady, histories, 200, every_pair, 0.75, 1)
        yield f"| Every pair falls from 90% to 75%, caught on the first night | {share} | 95% |"

    def together(self) -> Iterator[str]:
        """Yield the rows for nights on which all pairs move together."""
        yield "| All pairs move together, about 90% | False alarms a night | Extra cells |\n|---|---|---|"
        for drift in (0.2, 0.5):
            world = replace(evenly(0.9, 0.9), drift=drift)
            nights = quiet_nights(world, self._histories(f"drift {drift}", world, 5), 80)
            low, high = (1 / (1 + exp(-log(9) - side * 1.96 * drift)) for side in (-1, 1))
            yield f"| 19 nights in 20 are from {low:.0%} to {high:.0%} | {_alarms(nights)} | {_extra(nights)} |"

    def inputs(self) -> Iterator[str]:
        """Yield the rows for misses that depend on the input."""
        yield "| A tenth of inputs are hard for | Seed | False alarms a night | Extra cells | 90% to 60%, by night 3 |"
        yield "|---|---|---|---|---|"
        for hard_for in ("one model", "every model"):
            for seed in ("fixed", "changing"):
                world = replace(evenly(0.9, 0.9), hard_for=hard_for, changing_seed=seed == "changing")
                histories = self._histories(f"{hard_for} {seed}", world, 8)
                nights = quiet_nights(world, histories, 30)
                share = self._caught(world, histories, 40, one_model, 0.6, 3)
                yield f"| {hard_for} | {seed} | {_alarms(nights)} | {_extra(nights)} | {share} |"

    def starts(self) -> Iterator[str]:
        """Yield the rows for a history that has just begun."""
        steady, strong = evenly(0.9, 0.9), evenly(0.95, 0.95)
        yield "| A short history | Measured |\n|---|---|"
        nights = quiet_nights(steady, self._histories("start", steady, 20, nights=0), 10)
        yield f"| False alarms a night, on nights 1 to 10, every pair at 90% | {_alarms(nights)} |"
        histories = self._histories("five", replace(strong, trials=5), 10, nights=1)
        share = self._caught(strong, histories, 100, one_pair, 0, 1)
        yield f"| After one run of five trials, one pair falls from 95% to 0, caught on the first night | {share} |"
        share = self._caught(strong, histories, 100, one_model, 0.6, 3)
        yield f"| After one run of five trials, one model falls from 95% to 60%, caught by night 3 | {share} |"


def _alarms(nights: Sequence[Night]) -> str:
    return f"{fmean(len(night.alarms) for night in nights):.3f} over {len(nights):,} nights"


def _extra(nights: Sequence[Night]) -> str:
    return f"{fmean(night.extra for night in nights):.0%}"


def main() -> None:
    """Print the tables that docs/statistics.md gives."""
    names = ["targets", "together", "inputs", "starts"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=float, default=1, help="scales every sample: 0.1 is a quick look")
    parser.add_argument("--only", choices=names, help="print one table")
    options = parser.parse_args()
    gc.set_threshold(100_000)  # the histories are many small objects, and none is in a cycle
    tables = Tables(options.seed, options.size)
    for name in [options.only] if options.only else names:
        for line in getattr(tables, name)():
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
