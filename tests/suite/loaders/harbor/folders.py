"""Writes task folders in Harbor's format."""

DOCKERFILE = "ARG BASE\nFROM ${BASE}\nWORKDIR /app\n"
FILES = {
    "task.toml": "",
    "instruction.md": "Make the file done.\n",
    "environment/Dockerfile": DOCKERFILE,
    "tests/test.sh": "#!/bin/bash\nls done && n=1 || n=0\necho $n > /logs/verifier/reward.txt\n",
    "solution/solve.sh": "#!/bin/bash\ntouch done\n",
}


def write_task(folder, changes=None):
    """A small task, with some files changed. `None` leaves one out. No script is executable."""
    for name, content in (FILES | (changes or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
