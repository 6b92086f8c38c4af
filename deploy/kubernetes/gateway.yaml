# docs/operations.md says what to change here. The image is docker/gateway.Dockerfile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dssm-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: dssm-gateway}
  template:
    metadata:
      labels: {app: dssm-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9280", prometheus.io/path: /_dssm/metrics}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: dssm-gateway:0.1
          command: [dssm, serve, --host, 0.0.0.0, --port, "9280"]
          envFrom: [{secretRef: {name: dssm-gateway}}]
          ports: [{name: http, containerPort: 9280}]
          readinessProbe:
            httpGet: {path: /_dssm/health, port: http}
            timeoutSeconds: 5
          livenessProbe:  # The health route fails while the cluster is away, which no restart would mend.
            tcpSocket: {port: http}
            initialDelaySeconds: 30
          lifecycle:
            preStop:  # Searches keep coming until every node has heard that this pod is going.
              exec: {command: [sleep, "10"]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: dssm-gateway
spec:
  selector: {app: dssm-gateway}
  ports: [{port: 9280, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dssm-gateway
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: dssm-gateway}
---
# The gateway speaks plain HTTP, so only the pods with this label may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dssm-gateway
spec:
  podSelector:
    matchLabels: {app: dssm-gateway}
  ingress:
    - from: [{namespaceSelector: {}, podSelector: {matchLabels: {dssm-gateway-client: "true"}}}]
      ports: [{port: http}]
