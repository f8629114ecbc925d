"""Writes the JSON Schema of task files again, after a change to their fields."""

from harness.paths import BUNDLED
from harness.suite.loaders.task_file.cases import SCHEMA_NAME, schema_text

if __name__ == "__main__":
    (BUNDLED / "starter/tasks" / SCHEMA_NAME).write_text(schema_text(), encoding="utf-8")
