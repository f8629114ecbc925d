"""Changes that each make one of our pods into a pod that the admission policy must refuse."""

GONE = object()
SEAL, CELL, AGENT, BOX = "spec/initContainers/0", "spec/containers/0", "spec/containers/1", "spec/containers/2"
ELSEWHERE = f"registry.test/another@sha256:{'a' * 64}"


def changed(pod, change):
    """Sets each path of the change. One that ends in `+` appends to a list."""
    for path, value in change.items():
        *parents, last = path.split("/")
        place = pod
        for part in parents:
            place = place[int(part) if isinstance(place, list) else part]
        if last == "+":
            place.append(value(pod) if callable(value) else value)
        elif value is GONE:
            del place[last]
        else:
            place[last] = value
    return pod


def volume(**source):
    return {"spec/volumes/+": {"name": "another", **source}}


OTHER_PODS = {
    "host path": volume(hostPath={"path": "/"}),
    "secret volume": volume(secret={"secretName": "keys"}),
    "projected token": volume(projected={"sources": [{"serviceAccountToken": {"path": "token"}}]}),
    "claim": volume(persistentVolumeClaim={"claimName": "results"}),
    "volume on disk": volume(emptyDir={"sizeLimit": "1Mi"}),
    "unlimited volume": volume(emptyDir={"medium": "Memory"}),
    "host network": {"spec/hostNetwork": True, "spec/securityContext/sysctls": GONE},
    "host processes": {"spec/hostPID": True},
    "name of another address": {"spec/hostAliases": [{"ip": "192.0.2.1", "hostnames": ["db"]}]},
    "host IPC": {"spec/hostIPC": True},
    "shared processes": {"spec/shareProcessNamespace": True},
    "token": {"spec/automountServiceAccountToken": True},
    "token by default": {"spec/automountServiceAccountToken": GONE},
    "another account": {"spec/serviceAccountName": "another"},
    "service links": {"spec/enableServiceLinks": GONE},
    "chosen node": {"spec/nodeName": "node"},
    "every taint": {"spec/tolerations": [{"operator": "Exists"}]},
    "control plane": {"spec/tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]},
    "priority": {"spec/priorityClassName": "system-node-critical"},
    "restarts": {"spec/restartPolicy": "Always"},
    "no deadline": {"spec/activeDeadlineSeconds": GONE},
    "no seccomp": {"spec/securityContext/seccompProfile": GONE},
    "sysctl": {"spec/securityContext/sysctls/+": {"name": "kernel.shm_rmid_forced", "value": "1"}},
    "SELinux": {"spec/securityContext/seLinuxOptions": {"type": "spc_t"}},
    "annotation": {"metadata/annotations": {"k8s.v1.cni.cncf.io/networks": "another"}},
    "label": {"metadata/labels/app": "another"},
    "no label": {"metadata/labels": GONE},
    "finalizer": {"metadata/finalizers": ["example.com/stay"]},
    "root cell": {f"{CELL}/securityContext/runAsUser": 0, f"{CELL}/securityContext/runAsNonRoot": False},
    "writable agent": {f"{AGENT}/securityContext/readOnlyRootFilesystem": False},
    "cell's capability": {f"{CELL}/securityContext/capabilities/add": ["CHOWN"]},
    "environment's NET_ADMIN": {f"{BOX}/securityContext/capabilities/add/+": "NET_ADMIN"},
    "another container": {f"{BOX}/name": "another"},
    "no seal": {"spec/initContainers": GONE},
    "second init container": {"spec/initContainers/+": lambda pod: pod["spec"]["initContainers"][0] | {"name": "b"}},
    "seal's image": {f"{SEAL}/image": ELSEWHERE},
    "seal's command": {f"{SEAL}/command": ["/bin/sh", "-c", "true"]},
    "seal's entry point": {f"{SEAL}/command": GONE},
    "seal's argument": {f"{SEAL}/args/+": "-c"},
    "seal's name": {f"{SEAL}/name": "environment-9"},
    "seal as a sidecar": {f"{SEAL}/restartPolicy": "Always"},
    "seal hidden by a mount": {f"{SEAL}/volumeMounts/+": {"name": "workspace", "mountPath": "/usr/lib"}},
    "seal hidden by the termination file": {f"{SEAL}/terminationMessagePath": "/seal.py"},
}
_IN_ANY_CONTAINER = {
    "privileged": {"securityContext/privileged": True, "securityContext/allowPrivilegeEscalation": True},
    "privileged, even as false": {"securityContext/privileged": False},
    "escalation": {"securityContext/allowPrivilegeEscalation": GONE},
    "SYS_ADMIN": {"securityContext/capabilities/add": ["SYS_ADMIN"]},
    "default capabilities": {"securityContext/capabilities": GONE},
    "no security context": {"securityContext": GONE},
    "unconfined": {"securityContext/seccompProfile": {"type": "Unconfined"}},
    "no AppArmor": {"securityContext/appArmorProfile": {"type": "Unconfined"}},
    "secret variable": {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}}]},
    "secret variables": {"envFrom": [{"secretRef": {"name": "keys"}}]},
    "host port": {"ports": [{"containerPort": 80, "hostPort": 80}]},
    "image by tag": {"image": "registry.test/another:1"},
    "no limits": {"resources": GONE},
    "device": {"resources/limits/hugepages-2Mi": "2Mi"},
    "mount propagation": {"volumeMounts/0/mountPropagation": "HostToContainer"},
}
for _name, _change in _IN_ANY_CONTAINER.items():
    for _container in (SEAL, CELL, AGENT, BOX):
        OTHER_PODS[f"{_name} in {_container}"] = {f"{_container}/{path}": value for path, value in _change.items()}
OTHER_PODS["probe"] = {f"{CELL}/livenessProbe": {"httpGet": {"port": 80}}}
OTHER_PODS["hook"] = {f"{CELL}/lifecycle": {"postStart": {"httpGet": {"port": 80}}}}
