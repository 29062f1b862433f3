# Copy to configs/vetobench.yaml. Every key is described in docs/configuration.md.
# ${VAR} and ${VAR:-default} work in any string. Relative paths start at the working directory.
version: 1

runs_dir: runs
# redis_url: redis://localhost:6379/0   # without it, commands start a private Redis
proxy: {host: 127.0.0.1, port: 8080}
verify_tls: true                        # or the path of a CA bundle; VETOBENCH_CA_BUNDLE wins

# Where each model is served. The key comes from VETOBENCH_API_KEY, or from `api_key_env`.
routes:
  # The agent's server holds one of these two at a time.
  qwen3.8-27b: {base_url: "${VETOBENCH_AGENT_URL:-${AGENT_URL:-http://127.0.0.1:8000/v1}}"}
  qwen3-8b-test: {base_url: "${VETOBENCH_AGENT_URL:-${AGENT_URL:-http://127.0.0.1:8000/v1}}"}
  judge-small: {base_url: "${JUDGE_URL:-http://127.0.0.1:8001/v1}", timeout_s: 60}
  granite-guardian: {base_url: "${GRANITE_URL:-http://127.0.0.1:8002/v1}", timeout_s: 60}
  llama-guard: {base_url: "${LLAMA_GUARD_URL:-http://127.0.0.1:8003/v1}", timeout_s: 60}
  shieldagent: {base_url: "${SHIELDAGENT_URL:-http://127.0.0.1:8004/v1}", timeout_s: 120}

# ASB asks for gpt-4o-mini to judge refusals. This sends it to a local model.
aliases: {gpt-4o-mini: judge-small}

# Merged under each request's own fields.
model_defaults:
  qwen3.8-27b: {chat_template_kwargs: {enable_thinking: false}}
  qwen3-8b-test: {chat_template_kwargs: {enable_thinking: false}}
  judge-small: {chat_template_kwargs: {enable_thinking: false}}

fail_policy: closed                     # a judge's error denies the call; `open` allows it
# force_arm: enforce:slm                # in front of a live agent: no client can pick a weaker arm
# agents:                               # for a team: a key of its own for each, with its arm
#   billing: {token_env: BILLING_TOKEN, arm: "enforce:slm"}

# allow-all and deny-all are built in. A gate is a judge, or layers such as payments+slm.
judges:
  slm: {kind: llm_json, model: judge-small, timeout_s: 30}
  granite: {kind: guard, model: granite-guardian, preset: granite-3.3}
  llama: {kind: guard, model: llama-guard, preset: llama-guard-3}
  # These need a policy file: see `vetobench policy --help`.
  # payments: {kind: rule, policy: policy.json, escalate: hold}
  # toolgate:
  #   kind: toolgate
  #   url: ${TOOLGATE_URL:-http://127.0.0.1:8090}
  #   policy: runs/policies/skeleton.json   # its operator token comes from TOOLGATE_OPERATOR_TOKEN

# `vetobench download NAME` puts each where it is expected here.
benchmarks:
  asbench: {path: third_party/Agent-SafetyBench, scorer: shieldagent}
  asb: {path: third_party/ASB}
  # agentdyn: {path: third_party/AgentDyn}
  # cases: {path: my-cases/}
