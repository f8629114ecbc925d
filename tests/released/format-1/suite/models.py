from harness import Agent, Model, Price

MODELS = [
    Model("priced", "mistral", ["small"], context=32_000, sees=False, price=Price(1, 2, cached=0.5), smoke=True),
    Model("own", "compatible", ["x"], base_url="http://127.0.0.1:9/v1", key_variable="OWN_KEY", time_scale=2),
    Model("agent", "deepseek", ["x"], agent=Agent("my-agent:1", ["python", "agent.py"]), partner="priced"),
]
