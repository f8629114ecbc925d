from harness import load_suite

MODELS = [*load_suite().models.values()]
