# A ROCm image, plus what the built-in suites need. Each suite names BASE.
ARG BASE

# conformance.yaml stops after this stage.
FROM ${BASE} AS profiler

# rocprofv3 does not start without libdw, which was renamed in Ubuntu 24.04.
# Older images lack it: https://github.com/ROCm/ROCm-docker/pull/158
RUN apt-get update \
    && (apt-get install -y --no-install-recommends libdw1t64 \
        || apt-get install -y --no-install-recommends libdw1) \
    && rm -rf /var/lib/apt/lists/*

ENV PATH=${PATH}:/opt/rocm/bin

FROM profiler

# Pinned, since a new ruff brings new rules.
RUN python3 -m pip install --no-cache-dir ruff==0.17.8
