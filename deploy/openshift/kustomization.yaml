# The model servers. See docs/cluster.md. Set the two values marked SET, then: oc apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: vetobench # SET: the project

configMapGenerator:
  - name: site
    literals:
      - domain=apps.example.com # SET: the router's domain
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
  # Two maps, so that a change to one pod's files does not restart the other.
  - name: vllm-agent
    files: [serve-agent.sh]
  - name: vllm-small
    files: [supervisor.py, small-servers.json]

# If the cluster refuses short image names, add `newName` with your registry or mirror in front.
images:
  - {name: vllm/vllm-openai, newTag: v0.30.0}

resources: [model-cache.yaml, vllm-agent.yaml, vllm-small.yaml, routes.yaml]

patches:
  - {path: every-server.yaml, target: {kind: Deployment}}
  - {path: every-route.yaml, target: {kind: Route}}

# Each host becomes NAME-NAMESPACE.DOMAIN. An index past the end appends.
replacements:
  - source: {kind: Service, name: vllm-agent, fieldPath: metadata.namespace}
    targets:
      - {select: {kind: Route}, fieldPaths: [spec.host], options: {delimiter: "-", index: 99}}
  - source: {kind: ConfigMap, name: site, fieldPath: data.domain}
    targets:
      - {select: {kind: Route}, fieldPaths: [spec.host], options: {delimiter: ".", index: 99}}
