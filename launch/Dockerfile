# From the repository's root:
#
#   docker build -f launch/Dockerfile -t jaxkg:0.1.0 .
#   docker run --gpus=all --restart=on-failure:3 -v "$PWD:/work" -u "$(id -u)" \
#     jaxkg:0.1.0 train facts.tsv
#
# For TPUs add --build-arg EXTRAS=tpu,gcs; for CPUs, EXTRAS=gcs.
FROM python:3.12-slim

ARG EXTRAS=cuda,gcs
COPY pyproject.toml README.md LICENSE /source/
COPY jaxkg /source/jaxkg
RUN pip install --no-cache-dir "/source[${EXTRAS}]"

ENV JAXKG_CACHE=/tmp/jaxkg HF_HOME=/tmp/huggingface
USER 1000
WORKDIR /work
# No shell stands in between, so SIGTERM reaches jaxkg, which saves before it exits.
ENTRYPOINT ["jaxkg"]
