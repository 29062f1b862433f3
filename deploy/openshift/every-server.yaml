# What the two Deployments have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  replicas: 1
  # No GPU is spare, so the old pod must go before the new one can start.
  strategy: {type: Recreate}
  progressDeadlineSeconds: 3600
  template:
    spec:
      # Kubernetes would set VLLM_* variables for our Services, a prefix that vLLM reads.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # OpenShift picks the user id.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: vllm
          image: vllm/vllm-openai
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            # The random user id has no name and no home of its own.
            - {name: USER, value: vllm}
            - {name: HF_HOME, value: /models/huggingface}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: vllm-secrets, key: VLLM_API_KEY}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: vllm-secrets, key: HF_TOKEN}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: start, mountPath: /opt/start, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: model-cache}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
