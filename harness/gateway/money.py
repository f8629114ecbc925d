"""What an exchange cost, and what is left to spend."""

from dataclasses import dataclass
from datetime import UTC, datetime

from harness.gateway.wires.wire import Usage
from harness.suite.model import Price


@dataclass(frozen=True)
class Tariff:
    model: str
    price_list: str | None  # `None` is free: a control or a local model
    override: Price | None = None

    @property
    def free(self) -> bool:
        return self.price_list is None and self.override is None

    def cost(self, usage: Usage | None) -> float | None:
        """The provider's own figure, else the row's price, else the list price, else unknown."""
        if self.free:
            return 0.0
        if usage is None:
            return None
        if usage.cost_usd is not None:
            return usage.cost_usd
        if price := self.override:
            cached = usage.cached * (price.input if price.cached is None else price.cached)
            return ((usage.input - usage.cached) * price.input + cached + usage.output * price.output) / 1e6
        return self._list_price(usage)

    def _list_price(self, usage: Usage) -> float | None:
        import genai_prices  # slow to import, and most keyless runs never need it

        counted = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_written,
        )
        try:
            now = datetime.now(UTC)
            priced = genai_prices.calc_price(
                counted, self.model, provider_id=self.price_list, genai_request_timestamp=now
            )
        except (LookupError, ValueError):
            return None
        return float(priced.total_price)


@dataclass
class Budget:
    limit_usd: float
    spent_usd: float = 0
    kept_usd: float = 0  # for reruns; a cell that has started may still use it

    @property
    def exhausted(self) -> bool:
        return self.spent_usd >= self.limit_usd

    @property
    def allows_new_cell(self) -> bool:
        return self.spent_usd < self.limit_usd - self.kept_usd

    @property
    def reason(self) -> str:
        kept = f", less ${self.kept_usd:g} kept for reruns," if self.kept_usd and not self.exhausted else ""
        return f"The budget of ${self.limit_usd:g}{kept} is spent; raise --max-usd."
