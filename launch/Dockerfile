# From the repository's root:
#
#   docker build -f launch/Dockerfile -t jaxkg:0.2.0 .
#   docker run --gpus=all --restart=on-failure:3 -v "$PWD:/work" -u "$(id -u)" \
#     jaxkg:0.2.0 train facts.tsv
#
# The default needs NVIDIA's driver 580 and compute capability 7.5. For an older driver
# or card add --build-arg EXTRAS=cuda12,gcs,k8s; for TPUs, EXTRAS=tpu,gcs,k8s.
FROM python:3.12-slim

ARG EXTRAS=cuda,gcs,k8s
COPY pyproject.toml uv.lock README.md LICENSE /source/
COPY jaxkg /source/jaxkg
# The lock gives the versions that the tests ran with.
RUN pip install --no-cache-dir uv \
  && uv export --quiet --project=/source --frozen --all-extras --no-hashes \
    --no-emit-project --output-file=/source/versions.txt \
  && pip install --no-cache-dir --constraint=/source/versions.txt "/source[${EXTRAS}]"

ENV JAXKG_CACHE=/tmp/jaxkg HF_HOME=/tmp/huggingface
USER 1000
WORKDIR /work
# No shell stands in between, so SIGTERM reaches jaxkg, which saves before it exits.
ENTRYPOINT ["jaxkg"]
