# The judges and the scorer. Pods cannot share a GPU, so one pod runs all four servers.
# every-server.yaml holds the rest of the pod, and small-servers.json the models.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm-small
spec:
  selector:
    matchLabels: {app: vllm-small}
  template:
    metadata:
      labels: {app: vllm-small}
    spec:
      containers:
        - name: vllm
          command: [python3, /opt/start/supervisor.py, /opt/start/small-servers.json]
          env:
            - {name: HOME, value: /models/home/small}
          ports:
            - {name: judge, containerPort: 8001}
            - {name: granite, containerPort: 8002}
            - {name: llama, containerPort: 8003}
            - {name: shieldagent, containerPort: 8004}
          resources:
            requests: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1"}
            limits: {cpu: "24", memory: 96Gi, nvidia.com/gpu: "1"}
          startupProbe: # The last to start. An hour, since the first start downloads the weights.
            httpGet: {path: /health, port: shieldagent}
            periodSeconds: 10
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: shieldagent}
            timeoutSeconds: 10
          livenessProbe: # For a server that hangs. One that dies ends the supervisor.
            exec:
              command: [python3, /opt/start/supervisor.py, /opt/start/small-servers.json, --check]
            periodSeconds: 30
            timeoutSeconds: 45
            failureThreshold: 6
      volumes:
        - name: start
          configMap: {name: vllm-small}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm-small
spec:
  selector: {app: vllm-small}
  ports:
    - {name: judge, port: 8001, targetPort: judge}
    - {name: granite, port: 8002, targetPort: granite}
    - {name: llama, port: 8003, targetPort: llama}
    - {name: shieldagent, port: 8004, targetPort: shieldagent}
