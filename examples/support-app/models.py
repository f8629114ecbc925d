from harness import Agent, Model

APP = Agent(function="fixtures/app.py:answer")

MODELS = [
    Model("deepseek", "deepseek", ["deepseek-flash"], agent=APP),
    Model("local", "ollama", ["conch-smollm3"], context=8192, time_scale=2, agent=APP),
]
