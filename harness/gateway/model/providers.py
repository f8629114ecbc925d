"""Lists the providers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.gateway.model.money import Tariff
from harness.gateway.wires import WIRES
from harness.gateway.wires.wire import Wire
from harness.suite.model import PROVIDER_TABLES, Price


@dataclass(frozen=True)
class Provider:
    """What the host needs of one table of conch/providers.toml."""

    wire: Wire
    key_variable: str
    url_variable: str
    default_url: str
    price_list: str = "none"  # its name in genai-prices; without one, a cost is unknown
    priced_as: Mapping[str, str] = field(default_factory=dict)  # aliases that the price list has wrong
    key_path: str | None = None  # where a key is checked, if the list of models is given without one
    sign_in: str = "key"  # a key of `SIGN_INS`
    header_variables: Mapping[str, str] = field(default_factory=dict)  # each header is sent if its variable is set
    # What agents' libraries read for a base URL, beside `url_variable`: each name, with the path that it includes.
    agent_urls: Mapping[str, str] = field(default_factory=dict)
    local: bool = False  # Ollama, which is free
    program: str | None = None  # the image stage that its cells need
    control_model: str | None = None  # the id that a control takes, where the program must recognise it

    @property
    def url_path(self) -> str:
        """Return what follows the server's root in `url_variable`, by its own ecosystem's convention."""
        return "" if self.local else self.wire.base_path

    def agent_variables(self, server: str, key: str) -> dict[str, str]:
        variables = {name: server + path for name, path in self.agent_urls.items()}
        variables |= self.wire.agent_variables(server, key)
        return variables | {self.url_variable: server + self.url_path, self.key_variable: key}

    def tariff(self, model_id: str, price: Price | None = None) -> Tariff:
        """Return how one of this provider's models is priced. `price` replaces the list price."""
        return Tariff(model_id, None if self.local else self.price_list, price, self.priced_as.get(model_id))


def _provider(table: Mapping[str, Any]) -> Provider:
    fields = {name: value for name, value in table.items() if name not in ("wire", "dialect")}
    return Provider(WIRES[table["wire"]], **fields)


PROVIDERS = {name: _provider(table) for name, table in PROVIDER_TABLES.items()}
