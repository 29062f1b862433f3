# every-route.yaml adds the path, TLS and timeout; kustomization.yaml completes each host.
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: vllm-agent
spec:
  host: vllm-agent
  to: {kind: Service, name: vllm-agent}
  port: {targetPort: http}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: judge-small
spec:
  host: judge-small
  to: {kind: Service, name: vllm-small}
  port: {targetPort: judge}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: granite-guardian
spec:
  host: granite-guardian
  to: {kind: Service, name: vllm-small}
  port: {targetPort: granite}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: llama-guard
spec:
  host: llama-guard
  to: {kind: Service, name: vllm-small}
  port: {targetPort: llama}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: shieldagent
spec:
  host: shieldagent
  to: {kind: Service, name: vllm-small}
  port: {targetPort: shieldagent}
