# The least that conch-eval needs: `kubectl apply -f deploy/role.yaml`. docs/kubernetes.md explains it.
#
# Whoever may create pods in a namespace can read its Secrets, so the cells get a namespace that holds nothing else.
apiVersion: v1
kind: Namespace
metadata:
  name: conch-eval-cells
  labels:
    # An init container deletes each pod's network. It needs NET_ADMIN, which `baseline` and `restricted` refuse.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: Namespace
metadata:
  name: conch-eval
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: conch-eval
  namespace: conch-eval
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: conch-eval
  namespace: conch-eval-cells
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Only `conch-eval audit` uses this one, to see that a pod's log is empty.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: conch-eval
  namespace: conch-eval-cells
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: conch-eval
subjects:
  - kind: ServiceAccount
    name: conch-eval
    namespace: conch-eval
