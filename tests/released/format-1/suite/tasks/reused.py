from harness import load_suite
from harness.suite.task import PartnerMiss  # noqa: F401 - the default `switch` imported it, and users copied that

TASKS = [load_suite().task("memory")]
