"""Lists the models to test, and the variants to compare on each."""

from harness import Model, Variant, load_suite  # noqa: F401

# The default rows. Add your own, such as Model("mine", "ollama", ["llama3.2"]).
MODELS = [*load_suite().models.values()]

# Each model also runs with each variant, and the report says whether it helped. Remove a # to try one.
# A variant can also take descriptions={"TOOL": "TEXT"}, apps={"SERVER": "OTHER"}, temperature=0 or effort="low".
VARIANTS = [
    # Variant("brief", system="Use the tools, and answer in one short sentence."),
    # Variant("careful", system="Look before you change anything, and say what you changed."),
]
