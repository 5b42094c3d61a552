# A whole lab on one GPU machine. See docs/lab/operations.md.
x-benchyard: &benchyard
  image: benchyard
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped

x-services: &services
  DATABASE_URL: postgres://benchyard:${POSTGRES_PASSWORD:?Set it, of letters and digits}@postgres/benchyard
  REDIS_URL: redis://redis:6379/0
  BENCHYARD_ASSETS: /assets
  BENCHYARD_CURRENCY: ${BENCHYARD_CURRENCY:-}
  HF_TOKEN: ${HF_TOKEN:-}

services:
  portal:
    <<: *benchyard
    command: [up, --bind, 0.0.0.0, --no-worker]
    environment:
      <<: *services
      BENCHYARD_PUBLIC_URL: ${BENCHYARD_PUBLIC_URL:-http://localhost:8000}
      BENCHYARD_METRICS_TOKEN: ${BENCHYARD_METRICS_TOKEN:-}
      BENCHYARD_KEEP_LOGS_DAYS: ${BENCHYARD_KEEP_LOGS_DAYS:-}
      BENCHYARD_KEEP_TELEMETRY_DAYS: ${BENCHYARD_KEEP_TELEMETRY_DAYS:-}
      BENCHYARD_EMAIL_DOMAINS: ${BENCHYARD_EMAIL_DOMAINS:-}
      BENCHYARD_OIDC_ISSUER: ${BENCHYARD_OIDC_ISSUER:-}
      BENCHYARD_OIDC_CLIENT_ID: ${BENCHYARD_OIDC_CLIENT_ID:-}
      BENCHYARD_OIDC_CLIENT_SECRET: ${BENCHYARD_OIDC_CLIENT_SECRET:-}
      BENCHYARD_OIDC_NAME: ${BENCHYARD_OIDC_NAME:-}
      BENCHYARD_OIDC_ADMIN_GROUP: ${BENCHYARD_OIDC_ADMIN_GROUP:-}
      BENCHYARD_OIDC_GROUPS_CLAIM: ${BENCHYARD_OIDC_GROUPS_CLAIM:-}
      BENCHYARD_OIDC_SCOPES: ${BENCHYARD_OIDC_SCOPES:-}
      BENCHYARD_OIDC_TRUST_ADDRESSES: ${BENCHYARD_OIDC_TRUST_ADDRESSES:-}
      BENCHYARD_PASSWORDS: ${BENCHYARD_PASSWORDS:-}
      BENCHYARD_MAIL_FROM: ${BENCHYARD_MAIL_FROM:-}
      EMAIL_URL: ${EMAIL_URL:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["portal:/data", "./assets:/assets:ro"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://localhost:8000/healthz')"]
      interval: 10s
      start_period: 1h # it answers only once it has migrated the database

  # Gives the worker a role that can do only a host's work, and exits.
  host-role:
    <<: *benchyard
    restart: "no"
    entrypoint: [sh, -c, 'printenv HOST_PASSWORD | benchyard host-role --password-stdin']
    environment:
      <<: *services
      HOST_PASSWORD: ${HOST_PASSWORD:?Set it, of letters and digits}
    depends_on:
      portal: {condition: service_healthy}

  worker:
    <<: *benchyard
    command: [worker]
    user: root # to use Docker's socket, which is as good as root on the host anyway
    cap_add: [SYS_ADMIN] # NVML asks for it before it sets a power limit or a clock
    pid: host # or NVML cannot tell whose processes are on a card
    environment:
      <<: *services
      DATABASE_URL: postgres://benchyard_host:${HOST_PASSWORD}@postgres/benchyard
      BENCHYARD_HOST_NAME: ${BENCHYARD_HOST_NAME:-gpu-host}
    volumes: ["worker:/data", "./assets:/assets:ro", "/var/run/docker.sock:/var/run/docker.sock"]
    depends_on:
      host-role: {condition: service_completed_successfully}
    stop_grace_period: 10m # for running trials to finish
    deploy:
      resources:
        reservations:
          # Through CDI: cards from the runtime's hook are lost at `systemctl daemon-reload`.
          devices: [{driver: cdi, device_ids: [nvidia.com/gpu=all], capabilities: [gpu]}]

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: benchyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, benchyard]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # the database is the queue

volumes:
  portal:
  worker:
  postgres:
