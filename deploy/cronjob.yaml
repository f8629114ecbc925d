# The nightly run, inside the cluster. Apply role.yaml first, and put your own names in the three marked lines.
# docs/kubernetes.md gives the steps.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: conch-eval-results
  namespace: conch-eval
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: conch-eval-nightly
  namespace: conch-eval
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # a failed gate is a result, and a second try would pay for every cell again
      activeDeadlineSeconds: 21600
      template:
        spec:
          serviceAccountName: conch-eval
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 10002
            runAsGroup: 10002
            fsGroup: 10002
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: controller
              image: registry.example.com/evals/controller:1  # yours, from deploy/Dockerfile
              args:
                - run
                - --sandbox=kubernetes
                - --namespace=conch-eval-cells
                - --registry=registry.example.com/evals  # yours
                - --image=registry.example.com/evals/conch-eval@sha256:DIGEST  # the first that `build --registry` prints
                - --out=/results
                - --max-usd=10
              env:
                - name: HOME
                  value: /tmp
                - name: DOCKER_CONFIG
                  value: /registry-login
              # The providers' keys. They reach this pod alone, and no cell's.
              envFrom:
                - secretRef:
                    name: conch-eval-keys
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              resources:
                requests:
                  cpu: 250m
                  memory: 512Mi
                limits:
                  memory: 2Gi
              volumeMounts:
                - name: results
                  mountPath: /results
                - name: tmp
                  mountPath: /tmp
                - name: registry-login
                  mountPath: /registry-login
          volumes:
            - name: results
              persistentVolumeClaim:
                claimName: conch-eval-results
            - name: tmp
              emptyDir: {}
            # For a private registry, a Secret from `kubectl create secret docker-registry`.
            - name: registry-login
              secret:
                secretName: conch-eval-registry
                optional: true
                items:
                  - key: .dockerconfigjson
                    path: config.json
