# ReadWriteOnce binds a volume to one node, not to one pod, so both servers can mount it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: model-cache
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 300Gi}
