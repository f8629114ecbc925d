from pathlib import Path

from harness import Variant, load_suite

MODELS = [*load_suite().models.values()]

VARIANTS = [
    Variant("defined", system=Path("prompts/defined.txt")),
    Variant("quoted", prompt=Path("prompts/quoted.txt")),
]
