from pathlib import Path

from harness import Agent, Model

AGENT = Agent(Path("agent"), ["/opt/agent/bin/python", "/agent.py"])

MODELS = [
    Model("my-agent", "deepseek", ["deepseek-flash"], agent=AGENT),
    Model("my-agent-local", "ollama", ["conch-smollm3"], context=8192, sees=False, time_scale=2, agent=AGENT),
]
