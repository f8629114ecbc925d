"""The engines, one for each way of talking to a model."""

import importlib

from conch.engines import lazy_types
from conch.engines.base import Engine
from conch.engines.dialects import DIALECTS
from conch.model import Model


def engine_for(model: Model) -> Engine:
    lazy_types.install()
    # By name, because an SDK takes about a second to import and a chat needs only one.
    module, name = DIALECTS[model.provider].engine.split(":")
    engine: Engine = getattr(importlib.import_module(f"conch.engines.{module}"), name)(model)
    return engine
