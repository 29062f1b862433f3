# What the five Routes have in common.
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: any
  annotations:
    haproxy.router.openshift.io/timeout: 15m
spec:
  # vLLM's key guards /v1, but not /invocations, which runs the model too.
  path: /v1
  tls: {termination: edge, insecureEdgeTerminationPolicy: None}
