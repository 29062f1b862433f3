#!/bin/sh
# Starts the agent's server. vLLM reads VLLM_API_KEY itself, so the key is on no command line.
set -euf

: "${VLLM_API_KEY:?is empty, so the model would be open to all. Set it in the Secret vllm-secrets}"
mkdir -p "$HOME"
# EXTRA_ARGS is split at spaces, and comes last so that it can override.
# shellcheck disable=SC2086
exec vllm serve "$MODEL_ID" \
  --served-model-name "$SERVED_NAME" \
  --host 0.0.0.0 --port 8000 \
  --enable-auto-tool-choice --tool-call-parser "$TOOL_PARSER" \
  --max-model-len 32768 --gpu-memory-utilization 0.92 --dtype bfloat16 \
  ${EXTRA_ARGS:-}
