#!/bin/sh
# Prepares a checkout for docker compose: .env with fresh secrets, and the folders that it mounts.
# Values that .env holds already are kept.
set -eu

case "$*" in
  "" | --demo) ;;
  *) echo "Usage: docker/setup.sh [--demo]" >&2; exit 2 ;;
esac
cd "$(dirname "$0")/.."

# Docker would make missing folders as root, and the services could not write to them.
mkdir -p runs configs third_party
user="$(id -u):$(id -g)"
if [ "$(id -u)" = 0 ]; then user=10001:10001; fi

umask 077
[ -f .env ] || cat .env.example > .env

value_of() {
  tr -d '\r' < .env | sed -n "s/^$1=//p" | tail -n 1
}

fill() {
  [ -z "$(value_of "$1")" ] || return 0
  tr -d '\r' < .env | awk -v name="$1" -v value="$2" '
    index($0, name "=") == 1 { $0 = name "=" value; found = 1 }
    { print }
    END { if (!found) print name "=" value }' > .env.new
  mv .env.new .env
}

for name in VETOBENCH_TOKEN VETOBENCH_ADMIN_TOKEN REDIS_PASSWORD FLOWER_PASSWORD; do
  fill "$name" "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done
fill VETOBENCH_USER "$user"
if [ "$(id -u)" = 0 ]; then chown "$(value_of VETOBENCH_USER)" runs; fi
if [ "$*" = --demo ]; then
  fill COMPOSE_PROFILES demo
  fill VETOBENCH_CONFIG configs/compose-demo/vetobench.yaml
fi

config="$(value_of VETOBENCH_CONFIG)"
config="${config:-configs/vetobench.yaml}"
echo "Wrote .env. The dashboard's login is its VETOBENCH_ADMIN_TOKEN."
if [ -f "$config" ]; then
  echo "The services will read $config. Next: docker compose up -d --build"
else
  echo "$config is missing. Start from configs/vetobench.example.yaml, or try docker/setup.sh --demo."
fi
