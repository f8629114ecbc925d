"""The models to test: the default rows. Add your own with `Model(name, provider, [model id])`."""

from harness import load_suite

MODELS = [*load_suite().models.values()]
