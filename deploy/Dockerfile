# From the repository's root: docker build -f deploy/Dockerfile -t drgctl .
FROM python:3.14-slim-bookworm

# Java runs METEOR, and KubeRay's health checks call wget. On a GPU, torch.compile and a plugin's
# Triton kernels need a C compiler.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

# PyTorch's Linux wheels carry CUDA, so a GPU host needs only its driver: 580 or later.
RUN --mount=type=bind,target=/src pip install --no-cache-dir /src

# Without ray_bootstrap_config.yaml, a Ray head probes cloud metadata addresses.
RUN useradd --create-home --uid 1000 drg \
    && echo '{}' > /home/drg/ray_bootstrap_config.yaml \
    && install -d -o drg -g drg -m 700 /runs /home/drg/.cache

ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    RAY_GRAFANA_HOST=DISABLED

USER 1000
WORKDIR /runs
CMD ["drgctl", "--help"]
