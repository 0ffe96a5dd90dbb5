# Serves runs/facts from the container, with the explorer at http://localhost:8000:
#
#   export JAXKG_TOKEN=$(openssl rand -hex 16)
#   docker compose -f launch/serve.yaml up
#
# A container must listen on all its addresses, so it needs the token. Retraining into
# runs/facts switches it to the new run.
services:
  jaxkg:
    image: jaxkg:0.2.0
    build:
      context: ..
      dockerfile: launch/Dockerfile
    command: [serve, runs/facts, --host=0.0.0.0, --port=8000]
    environment:
      JAXKG_TOKEN: ${JAXKG_TOKEN:?Set JAXKG_TOKEN to a long random text.}
    ports:
      - 127.0.0.1:8000:8000 # This machine only. Put a TLS proxy in front for others.
    volumes:
      - ../runs:/work/runs:ro
    restart: on-failure
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/health")
      start_period: 5m # It answers once the run is warm.
