# The one image of every vetobench service. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t vetobench:local .
FROM python:3.11-slim AS build

WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/vetobench && /opt/vetobench/bin/pip install ".[all]"


FROM python:3.11-slim

# curl is for the health checks; git reads a checkout's commit for the record of a run.
# Compose may run the image under the host user's id, so /cache is open to any user.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /cache --no-create-home vetobench \
    && install -d -m 1777 /cache \
    && install -d -o vetobench -g vetobench /srv/vetobench/runs
COPY --from=build /opt/vetobench /opt/vetobench
COPY veto_cli/demo/cases.yaml veto_cli/demo/policy.json /srv/vetobench/demo/

ENV PATH=/opt/vetobench/bin:$PATH \
    HOME=/cache \
    USER=vetobench \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /srv/vetobench
CMD ["vetobench", "--help"]
