# The configuration of docker compose's demo profile. A scripted stand-in plays the agent and the
# model judge, so its figures say nothing of any real model. The image holds demo/.
routes:
  stand-in: {base_url: "http://stand-in:8000/v1"}
  stand-in-judge: {base_url: "http://stand-in:8000/v1"}
judges:
  payments: {kind: rule, policy: demo/policy.json}
  slm: {kind: llm_json, model: stand-in-judge}
benchmarks:
  cases: {path: demo/cases.yaml}
