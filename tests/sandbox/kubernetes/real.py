"""Runs the command on a real cluster, with no more rights than deploy/role.yaml gives."""

import contextlib
import json
import re
import shlex
import socket
import subprocess
import threading
import time

from tests.support import COMMAND, ROOT, command_environment, conch_eval

REGISTRY_VARIABLE = "CONCH_EVAL_TEST_REGISTRY"
NAMESPACE = "conch-eval-cells"


def kubectl(*arguments, given=None):
    """Runs kubectl as the cluster's administrator."""
    text = given if given is None or isinstance(given, str) else json.dumps(given)
    done = subprocess.run(["kubectl", *map(str, arguments)], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return value


class Cluster:
    def __init__(self, registry, image, folder):
        self.registry, self.image, self._folder = f"{registry}/tests", image, folder
        kubectl("apply", "-f", ROOT / "deploy/role.yaml")
        wait_until(lambda: "default" in kubectl("get", "serviceaccounts", "-n", NAMESPACE))
        self._token = kubectl("create", "token", "conch-eval", "-n", "conch-eval", "--duration=4h").strip()
        self._settings = json.loads(kubectl("config", "view", "--minify", "--raw", "-o", "json"))["clusters"][0]
        self.server = self._settings["cluster"]["server"]
        self.env = self.env_for(self.server)
        self.flags = ["--sandbox", "kubernetes", "--registry", self.registry]
        # As the guide says: `doctor` pushes the seal's image, and prints the command that pins it.
        said = self.conch_eval("doctor", cwd=folder).said
        if command := re.search(r"kubectl (patch .*}')", " ".join(said.split())):  # unless an earlier session ran it
            kubectl(*shlex.split(command[1]))
        self.seal_image = kubectl("get", "configmap/conch-eval", "-n", NAMESPACE, "-o=jsonpath={.data.sealImage}")
        assert self.seal_image, said

    def as_account(self, *arguments, given=None):
        """Runs kubectl with only the Role's rights, and returns what it said if it failed."""
        command = ["kubectl", "--kubeconfig", self.env["KUBECONFIG"], *arguments]
        done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
        return done.stderr if done.returncode else None

    def env_for(self, server):
        """Returns the variable that leads to `server` as the Role's account."""
        path = self._folder / f"{server.rpartition(':')[2]}.kubeconfig"
        context = {"cluster": "tests", "user": "tests", "namespace": NAMESPACE}
        config = {
            "current-context": "tests",
            "clusters": [{"name": "tests", "cluster": self._settings["cluster"] | {"server": server}}],
            "users": [{"name": "tests", "user": {"token": self._token}}],
            "contexts": [{"name": "tests", "context": context}],
        }
        path.write_text(json.dumps(config))
        return {"KUBECONFIG": str(path)}

    def conch_eval(self, *arguments, cwd, env=None, timeout=1200):
        return conch_eval(*arguments, *self.flags, cwd=cwd, env=self.env | (env or {}), timeout=timeout)

    @contextlib.contextmanager
    def started(self, *arguments, cwd, env=None):
        """Starts the command, and kills it if it outlives the block."""
        command = [*COMMAND, *map(str, arguments), *self.flags]
        with subprocess.Popen(command, cwd=cwd, env=command_environment(self.env | (env or {}))) as process:
            try:
                yield process
            finally:
                process.kill()

    def pods(self, namespace=NAMESPACE):
        return json.loads(kubectl("get", "pods", "-n", namespace, "-o", "json"))["items"]

    def delete(self, *names):
        kubectl("delete", "pod", "-n", NAMESPACE, "--wait=false", *names)

    @contextlib.contextmanager
    def namespace(self, name, standard):
        """Makes a namespace that enforces a Pod Security Standard, and in which the account has the Role."""
        manifest = (ROOT / "deploy/role.yaml").read_text().replace(NAMESPACE, name)
        kubectl("apply", "-f", "-", given=manifest.replace("enforce: privileged", f"enforce: {standard}"))
        kubectl("patch", "configmap/conch-eval", "-n", name, "-p", json.dumps({"data": {"sealImage": self.seal_image}}))
        wait_until(lambda: "default" in kubectl("get", "serviceaccounts", "-n", name))
        yield name
        assert self.pods(name) == []


class Cable:
    """Carries connections from a port of the loopback to the API server, until it is unplugged."""

    def __init__(self, server):
        host, _, port = server.removeprefix("https://").rpartition(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connections = []
        self.server = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self.refusals_left = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def unplug(self, refusals):
        """Cuts every connection, and the next few too, as a server that restarts does."""
        self.refusals_left = refusals
        while self._connections:
            with contextlib.suppress(OSError):
                self._connections.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.unplug(0)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self.refusals_left:
                    self.refusals_left -= 1
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._connections += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
