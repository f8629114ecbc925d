"""Lists the models to test, and the variants to compare on each."""

from harness import Model, Variant, load_suite  # noqa: F401

# The default rows. Add your own, such as Model("mine", "ollama", ["llama3.2"]).
MODELS = [*load_suite().models.values()]

# Each model also runs with each variant in place of the task file's `system`, and the report says whether it helped.
# A variant can also take prompt="TEXT", temperature=0 or effort="low".
VARIANTS = [
    Variant("one-word", system="Route this support ticket. Answer with one word: billing, bugs or account."),
    Variant(
        "defined",
        system="Route this support ticket. billing is for payments, bugs is for anything broken, "
        "and account is for signing in and profiles. Answer with one word: billing, bugs or account.",
    ),
]
