# The agent's model, alone on one GPU. every-server.yaml holds the rest of the pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm-agent
spec:
  selector:
    matchLabels: {app: vllm-agent}
  template:
    metadata:
      labels: {app: vllm-agent}
    spec:
      containers:
        - name: vllm
          command: [sh, /opt/start/serve-agent.sh]
          env:
            # scripts/swap-agent-model.sh sets these four. Applying this file sets them back.
            - {name: MODEL_ID, value: Qwen/Qwen3-8B}
            - {name: SERVED_NAME, value: qwen3-8b-test}
            - {name: TOOL_PARSER, value: hermes}
            - {name: EXTRA_ARGS, value: ""}
            - {name: HOME, value: /models/home/agent}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
            limits: {cpu: "12", memory: 64Gi, nvidia.com/gpu: "1"}
          startupProbe: # An hour, since the first start downloads the weights.
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 6
      volumes:
        - name: start
          configMap: {name: vllm-agent}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm-agent
spec:
  selector: {app: vllm-agent}
  ports:
    - {name: http, port: 8000, targetPort: http}
