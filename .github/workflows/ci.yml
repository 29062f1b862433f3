name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Install Redis
        run: sudo apt-get update && sudo apt-get install --yes redis-server
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image
        run: docker build -f docker/Dockerfile -t vetobench:local .
      - name: Start the demo profile, and wait until every service is healthy
        run: docker/setup.sh --demo && docker compose up --detach --wait
      - name: Run the demo's experiment in it
        run: docker compose exec -T web vetobench run --all -e configs/compose-demo/experiment.yaml
      - if: failure()
        run: docker compose logs
