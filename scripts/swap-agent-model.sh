#!/usr/bin/env bash
# Puts another model on the agent's GPU, and waits until its route serves it. See docs/cluster.md.
set -euo pipefail

manifests="$(cd "$(dirname "$0")/../deploy/openshift" && pwd)"
table="${MODELS_FILE:-$manifests/agent-models.txt}"

fail() { # STATUS MESSAGE
  printf '%s\n' "$2" >&2
  exit "$1"
}

rows() {
  LC_ALL=C sed $'1s/^\xef\xbb\xbf//' "$table" | tr -d '\r' | awk 'NF && $1 !~ /^#/'
}

cluster() {
  "$client" --namespace "$namespace" "$@"
}

# Prints the body, then the status on a line of its own. The key goes by stdin, which ps cannot see.
list_models() {
  printf 'Authorization: Bearer %s\n' "$VETOBENCH_API_KEY" |
    curl --disable --silent --max-time 20 --header @- --write-out '\n%{http_code}' \
      ${VETOBENCH_CA_BUNDLE:+--cacert "$VETOBENCH_CA_BUNDLE"} "$url/models"
}

# Sets `answer`, and ends the script where waiting would not help.
ask_route() {
  local status=0
  answer="$(list_models)" || status=$?
  case "$status:${answer##*$'\n'}" in
    60:* | 77:*) fail 1 "The certificate of $url is not trusted. Set VETOBENCH_CA_BUNDLE to the router's CA bundle." ;;
    0:401 | 0:403) fail 1 "$url refuses the key. Set VETOBENCH_API_KEY to VLLM_API_KEY of the Secret vllm-secrets." ;;
  esac
}

[[ -f "$table" ]] || fail 2 "$table: no such table of models. Check MODELS_FILE."
names="$(rows | awk '{ printf " %s", $1 }')"
usage="Usage: $0 NAME, where NAME is one of:$names"
case "$#:${1:-}" in
  1:-h | 1:--help) echo "$usage" && exit ;;
  1:?*) name="$1" ;;
  *) fail 2 "$usage" ;;
esac

row="$(rows | WANTED="$name" awk '$1 == ENVIRON["WANTED"]')"
[[ -n "$row" ]] || fail 2 "$table has no model \"$name\". Add it there, or choose from:$names"
[[ "$row" != *$'\n'* ]] || fail 2 "$table has \"$name\" twice. Keep one."
read -r _ model_id parser extra_args <<<"$row"
if [[ "${model_id:-?}" == "?" || "${parser:-?}" == "?" ]]; then
  fail 2 "$name is not settled yet. In $table, fill in its MODEL_ID (the Hugging Face id) and TOOL_PARSER (vLLM's --tool-call-parser for it), and any EXTRA_ARGS."
fi

[[ -n "${VETOBENCH_API_KEY:-}" ]] || fail 2 "Set VETOBENCH_API_KEY to VLLM_API_KEY of the Secret vllm-secrets."
[[ -z "${VETOBENCH_CA_BUNDLE:-}" || -f "$VETOBENCH_CA_BUNDLE" ]] || fail 2 "VETOBENCH_CA_BUNDLE names no file. Give the path of the router's CA bundle."
route_wait_s="${ROUTE_WAIT_S:-300}"
[[ "$route_wait_s" =~ ^(0|[1-9][0-9]*)$ ]] || fail 2 "ROUTE_WAIT_S must be a whole number of seconds."
command -v curl >/dev/null || fail 2 "curl is not on PATH. Install it."
client="$(command -v oc || command -v kubectl)" || fail 2 "Neither oc nor kubectl is on PATH. Install one."
namespace="${NAMESPACE:-$(tr -d "\r\"'" <"$manifests/kustomization.yaml" | awk '$1 == "namespace:" { print $2 }')}"

host="$(cluster get route vllm-agent --output 'jsonpath={.spec.host}')" ||
  fail 1 "Cannot read the route vllm-agent in the project $namespace. Log in, set NAMESPACE, or apply $manifests."
url="https://$host/v1"
ask_route # A wrong key or CA shows now, before the running model is stopped.

cluster set env deployment/vllm-agent "MODEL_ID=$model_id" "SERVED_NAME=$name" \
  "TOOL_PARSER=$parser" "EXTRA_ARGS=$extra_args"
echo "Waiting for $model_id to load. The first time, that includes its download."
cluster rollout status deployment/vllm-agent --timeout=3600s ||
  fail 1 "$name did not start. See why: ${client##*/} --namespace $namespace logs deployment/vllm-agent"

deadline=$((SECONDS + route_wait_s))
until ask_route && [[ "$(tr -d '[:space:]' <<<"$answer")" == *"\"id\":\"$name\""* ]]; do
  ((SECONDS < deadline)) || fail 1 "The pod is ready, but $url does not list $name. Check the route and its DNS name."
  sleep 1
done
echo "$name is served. Its line under routes: $name: {base_url: \"$url\"}"
