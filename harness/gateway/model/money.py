"""Prices a request, and keeps a run's spending within its budget."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from harness.gateway.wires.usage import Usage
from harness.suite.model import Price

log = logging.getLogger(__name__)

_MAX_REPORTED_USD = 1000  # no one request costs more, so a higher figure is in some other unit
# What a cache write costs, as a multiple of input. Anthropic and OpenAI, who charge for writes, agree on the first.
_WRITE_RATIO, _HOUR_WRITE_RATIO = 1.25, 2.0
# No ordinary model costs more, so the cap holds for one whose price is unknown.
_ASSUMED_PRICE = Price(15, 75)
NO_PRICE_ADVICE = (
    f"A model with no price counts toward --max-usd at ${_ASSUMED_PRICE.input:g} for a million tokens in and "
    f"${_ASSUMED_PRICE.output:g} out. Give its row a `price`, which may be 0: price=Price(0, 0)."
)


@dataclass(frozen=True)
class Tariff:
    model: str
    price_list: str | None  # `None` is free: a control or a local model
    override: Price | None = None
    listed_as: str | None = None  # the id to look up, where the price list is behind on what an alias means
    borrowed: bool = False  # the list price is the provider's, and another server may charge otherwise
    by_reply: bool = False  # the id names a deployment, so only a reply says which model it is
    premium: float = 1  # what the list price is multiplied by, in a region that costs more

    @property
    def free(self) -> bool:
        return self.price_list is None and self.override is None

    def cost(self, usage: Usage | None) -> float | None:
        """Return the provider's own figure, else the row's price, else the list price, else `None`."""
        if self.free:
            return 0.0
        if usage is None:
            return None
        if self._is_credible(usage.cost_usd):
            return usage.cost_usd
        cost = _price_of(usage, self.override) if self.override else self._list_price(usage)
        return cost if cost is not None and math.isfinite(cost) else None

    def reports_cost(self, usage: Usage) -> bool:
        """Return whether the cost is known without the counts of tokens."""
        return self.free or self._is_credible(usage.cost_usd)

    def _is_credible(self, reported: object) -> bool:
        if isinstance(reported, bool) or not isinstance(reported, int | float):
            return False
        if reported == 0:  # a proxy also writes 0 for a model whose price it does not know
            return self.model.endswith(":free")
        return 0 < reported <= _MAX_REPORTED_USD

    def _list_price(self, usage: Usage) -> float | None:
        import genai_prices  # slow to import, and most keyless runs never need it

        counted = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_written,
            cache_write_1h_tokens=usage.cache_written_1h,
        )
        # An alias moves to newer models, and the reply may say which it means today.
        is_alias = self.by_reply or self.model.endswith("-latest")
        answered = usage.model if is_alias and usage.model != self.model else None
        for model in filter(None, (answered, self.listed_as or self.model)):
            with contextlib.suppress(LookupError, ValueError):
                priced = genai_prices.calc_price(
                    counted,
                    model,
                    provider_id=self.price_list,
                    genai_request_timestamp=datetime.now(UTC),
                    price_context=dict(usage.tiers),
                )
                return float(priced.total_price) * self.premium
        return None


def assumed_cost(usage: Usage) -> float:
    """Return what a request whose cost is unknown counts as toward the cap."""
    return (usage.input * _ASSUMED_PRICE.input + usage.output * _ASSUMED_PRICE.output) / 1e6


def _price_of(usage: Usage, price: Price) -> float:
    read = price.input if price.cached is None else price.cached
    write = price.input * _WRITE_RATIO if price.cache_write is None else price.cache_write
    dollars_a_million = (
        (usage.input - usage.cached - usage.cache_written) * price.input
        + usage.cached * read
        + (usage.cache_written - usage.cache_written_1h) * write
        + usage.cache_written_1h * write * _HOUR_WRITE_RATIO / _WRITE_RATIO
        + usage.output * price.output
    )
    return dollars_a_million / 1e6


@dataclass
class Budget:
    """Counts what a run has spent, and what its requests in flight may still cost.

    A request is sent only while those two together are under the limit. Its own cost is left out of that sum, so that
    a budget smaller than one long reply can be used. So a run passes its limit by one request at most.
    """

    limit_usd: float
    spent_usd: float = 0  # assumed costs included
    kept_usd: float = 0  # for reruns; a cell that has started may still use it
    _any_assumed: bool = False
    _reserved_usd: list[float] = field(default_factory=list)
    _started_cells_waiting: int = 0
    _told_of_waiting: bool = False
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    def charge(self, cost_usd: float | None, assumed_usd: float) -> None:
        self.spent_usd += (cost_usd or 0) + assumed_usd
        self._any_assumed |= assumed_usd > 0

    @contextlib.contextmanager
    def reserved(self, usd: float) -> Iterator[None]:
        """Set money aside for a request, which is to be charged before the block ends."""
        self._reserved_usd.append(usd)
        try:
            yield
        finally:
            self._reserved_usd.remove(usd)
            self._changed.set()

    def is_spent(self, *, for_new_cell: bool = False) -> bool:
        return self._left_usd(for_new_cell) <= 0

    @property
    def allows_new_cell(self) -> bool:
        return not self.is_spent(for_new_cell=True)

    def must_wait(self, *, for_new_cell: bool) -> bool:
        """Say whether there is money left, but other requests have a claim to all of it."""
        if self.is_spent(for_new_cell=for_new_cell):
            return False
        # Started cells go first, or the money would run out with many cells begun and none finished.
        is_behind = for_new_cell and self._started_cells_waiting > 0
        return is_behind or sum(self._reserved_usd) >= self._left_usd(for_new_cell)

    async def wait(self, *, for_new_cell: bool) -> None:
        """Wait until a request may be sent, or the budget is spent."""
        if not self._told_of_waiting:
            self._told_of_waiting = True
            log.info(
                f"Requests are taking turns, since the longest replies to those in flight would use up the budget of "
                f"${self.limit_usd:g}. For more at once, raise --max-usd or lower the row's max_output_tokens."
            )
        if not for_new_cell:
            self._started_cells_waiting += 1
        try:
            while self.must_wait(for_new_cell=for_new_cell):
                self._changed.clear()
                await self._changed.wait()
        finally:
            if not for_new_cell:
                self._started_cells_waiting -= 1
                self._changed.set()

    def _left_usd(self, for_new_cell: bool) -> float:
        return self.limit_usd - (self.kept_usd if for_new_cell else 0) - self.spent_usd

    @property
    def reason(self) -> str:
        kept = f", less ${self.kept_usd:g} kept for reruns," if self.kept_usd and not self.is_spent() else ""
        advice = f" {NO_PRICE_ADVICE}" if self._any_assumed else ""
        return f"The budget of ${self.limit_usd:g}{kept} is spent; raise --max-usd.{advice}"
