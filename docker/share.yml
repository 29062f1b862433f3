# Lets workers on other machines join: publishes Redis and the proxy on SHARE_ADDRESS.
#   docker compose -f docker-compose.yml -f docker/share.yml up -d
# Both have a password, and neither is encrypted: use the address of a VPN or a private network.
services:
  redis:
    ports: ["${SHARE_ADDRESS:?set it in .env to this machine's private address}:6379:6379"]
  web:
    ports: ["${SHARE_ADDRESS}:8080:8080"]
