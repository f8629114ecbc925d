from harness import Model, Price, Variant

MODELS = [Model("made-up", "deepseek", ["fake"], price=Price(1, 2))]
VARIANTS = [Variant("terse", system="Be brief.")]
