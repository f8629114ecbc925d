CASE = "cases:\n  - {id: a, prompt: Hello, expect: [contains: Hi], solution: [say: Hi]}\n"
HARBOR_TASK = {"task.toml": "", "instruction.md": "Do it.", "tests/test.sh": "", "environment/Dockerfile": "FROM x\n"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
