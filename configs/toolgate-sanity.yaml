# Does a value gate that grants everything leave the agent alone? It should make the baseline's
# calls. Write the policy, start the gate, and enable the judge `toolgate` in your configuration:
#
#   vetobench policy skeleton -e configs/toolgate-sanity.yaml --out policy.json
#   scripts/run-toolgate.sh policy.json
#
# Without the gate's binary, `toolgate: {kind: rule, policy: policy.json}` rules in place.
version: 1
name: toolgate-sanity
models: [qwen3.8-27b]
judges: [toolgate]
benchmarks:
  asbench: {limit: 16}
concurrency: 8
