# Set the image and the config, then:
#   kubectl create secret generic driftwire --from-literal=SLACK_WEBHOOK_URL=...
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftwire
data:
  config.yaml: |
    name: prod
    kafka:
      bootstrap_servers: kafka:9092
    monitors:
      - name: classifier
        topic: classifier-outputs
        fields: {logits: logits}
    forward:
      receivers:
        - {name: chat, kind: slack, url: "${SLACK_WEBHOOK_URL}"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftwire-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: driftwire, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftwire, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7468"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: driftwire:0.2.0
          args: [run, --http, "0.0.0.0:7468", --log-format, json]
          envFrom: [{secretRef: {name: driftwire, optional: true}}]
          ports: [{name: http, containerPort: 7468}]
          volumeMounts: [{name: config, mountPath: /etc/driftwire, readOnly: true}]
          # Liveness ignores Kafka, since a restart mends no outage.
          startupProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /livez, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes: [{name: config, configMap: {name: driftwire}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftwire-forwarder
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: driftwire, app.kubernetes.io/component: forwarder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftwire, app.kubernetes.io/component: forwarder}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7468"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: forwarder
          image: driftwire:0.2.0
          args: [forward, --http, "0.0.0.0:7468", --log-format, json]
          envFrom: [{secretRef: {name: driftwire, optional: true}}]
          ports: [{name: http, containerPort: 7468}]
          volumeMounts: [{name: config, mountPath: /etc/driftwire, readOnly: true}]
          # Readiness ignores the receivers, so a dead one blocks no rollout.
          startupProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /livez, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes: [{name: config, configMap: {name: driftwire}}]
---
# The live page has no login: kubectl port-forward service/driftwire 7468
apiVersion: v1
kind: Service
metadata:
  name: driftwire
spec:
  selector: {app.kubernetes.io/name: driftwire, app.kubernetes.io/component: worker}
  ports: [{name: http, port: 7468, targetPort: http}]
