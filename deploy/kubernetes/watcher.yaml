# docs/operations.md says what to change here. The image is docker/train.Dockerfile.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dssm-config
data:
  dssm.toml: |
    index = "shop"
    ubi = true
    state = "/var/lib/dssm/state"
  query.json: |
    {"query": {"multi_match": {"query": "%SearchText%", "fields": ["title^2", "description"]}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dssm-watcher
spec:
  serviceName: dssm-watcher
  selector:
    matchLabels: {app: dssm-watcher}
  template:
    metadata:
      labels: {app: dssm-watcher}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9282"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60  # A training takes up to 20 seconds to stop.
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watcher
          image: dssm-train:0.1
          command: [dssm, retrain, --watch, --config, /etc/dssm/dssm.toml, --host, 0.0.0.0, --metrics-port, "9282"]
          env: [{name: HOME, value: /var/lib/dssm}]
          envFrom: [{secretRef: {name: dssm-watcher}}]
          ports: [{name: metrics, containerPort: 9282}]
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/dssm}
            - {name: state, mountPath: /var/lib/dssm}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: dssm-config}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
