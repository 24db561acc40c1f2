# A ROCm PyTorch image, plus what the built-in suite needs. The suite names BASE.
ARG BASE
FROM ${BASE}

# rocprofv3 does not start without libdw, which was renamed in Ubuntu 24.04.
RUN apt-get update \
    && (apt-get install -y --no-install-recommends libdw1t64 \
        || apt-get install -y --no-install-recommends libdw1) \
    && rm -rf /var/lib/apt/lists/*

# Pinned, since a new ruff brings new rules.
RUN python3 -m pip install --no-cache-dir ruff==0.17.8

ENV PATH=${PATH}:/opt/rocm/bin
