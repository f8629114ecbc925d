from harness import load_suite

TASKS = [load_suite().task(name) for name in ("app-tool", "form")]
