"""The matrix: one row per model. Partners and describers are named here, so that one night compares with the next."""

from harness import Model

MODELS = [
    Model("claude", "anthropic", ["claude-sonnet-5-5", "claude-sonnet-5-6"], context=200_000, partner="gemini"),
    Model("openai", "openai", ["gpt-6.2-sol", "gpt-6.1-sol"], context=272_000, partner="claude"),
    Model("gemini", "gemini", ["gemini-3.8-flash", "gemini-4-hydrogen"], context=200_000, partner="openai"),
    Model(
        "deepseek",
        "deepseek",
        ["deepseek-flash", "deepseek-v4-flash"],
        context=1_000_000,
        max_output_tokens=64_000,
        partner="claude",
        smoke=True,
    ),
    Model("mistral", "mistral", ["mistral-medium-latest", "mistral-large-latest"], context=262_144, partner="openai"),
    Model(
        "mid",
        "openrouter",
        ["z-ai/glm-5.3"],
        context=1_048_576,
        max_output_tokens=64_000,
        sees=False,
        describer="gemini",
        partner="claude",
    ),
    Model(
        "weak",
        "openrouter",
        ["openai/gpt-oss-20b"],
        context=131_072,
        max_output_tokens=32_768,
        sees=False,
        describer="gemini",
        partner="claude",
    ),
    Model("local", "ollama", ["conch-smollm3", "conch-smollm2"], context=8192, sees=False, time_scale=2, temperature=0),
    Model("claude-code", "claude-code", ["claude-sonnet-5-5", "claude-sonnet-5-6"], context=200_000, partner="openai"),
    Model("codex", "codex", ["gpt-6.1-sol", "gpt-6.2-sol"], context=272_000, partner="claude"),
]
