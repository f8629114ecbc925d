from tests.sandbox.docker.conftest import broken_helper, docker_config, mock_engine, program  # noqa: F401
from tests.sandbox.kubernetes.conftest import registry  # noqa: F401
