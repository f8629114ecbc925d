"""Runs a table of prompts under Inspect AI, with no sandbox. Arguments: TABLE SYSTEM URL [CONNECTIONS]"""

import sys
import tempfile

import inspect_ai
from inspect_ai.dataset import csv_dataset
from inspect_ai.model import get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message

table, system, url, *connections = sys.argv[1:]
limit = {"max_connections": int(connections[0])} if connections else {}
cases = csv_dataset(table)
task = inspect_ai.Task(cases, solver=[system_message(system), generate()], scorer=includes())
model = get_model("openai-api/loopback/bench", base_url=url, api_key="none")
with tempfile.TemporaryDirectory() as folder:
    (log,) = inspect_ai.eval(task, model, log_dir=folder, display="none", **limit)

if log.error:
    sys.exit(log.error.message)
if log.results.completed_samples != len(cases) or log.results.scores[0].metrics["accuracy"].value != 1:
    sys.exit("A sample had no answer, or the wrong one.")
