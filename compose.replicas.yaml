# PostgreSQL, two replicas and a proxy. docs/replicas.md says how to run it.
name: merkwerk-replicas

x-replica: &replica
  build: .
  image: ${MERKWERK_IMAGE:-merkwerk:local}
  pull_policy: ${MERKWERK_PULL_POLICY:-build}
  restart: unless-stopped
  depends_on:
    database:
      condition: service_healthy
  environment:
    MCP_AUTH_TOKEN: ${MCP_AUTH_TOKEN:?Set it in .env. Make one with openssl rand -hex 32}
    MERKWERK_DATABASE_URL: postgresql://merkwerk@database/merkwerk
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env. Make one with openssl rand -hex 32}
    MERKWERK_PUBLIC_URL: ${MERKWERK_PUBLIC_URL:-}
    MERKWERK_MODEL: ${MERKWERK_MODEL:-}
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true
  stop_grace_period: 30s
  logging:
    driver: local

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: merkwerk
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env. Make one with openssl rand -hex 32}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the first start runs a server on the socket alone for a while.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "merkwerk"]
      interval: 2s
      retries: 30

  # Their volumes hold only the model and caches.
  one:
    <<: *replica
    volumes:
      - one:/data
  two:
    <<: *replica
    volumes:
      - two:/data

  proxy:
    image: nginx:1.28-alpine
    restart: unless-stopped
    depends_on: [one, two]
    ports:
      - "127.0.0.1:${MCP_PORT:-4568}:4568"
    volumes:
      - ./examples/replicas.nginx.conf:/etc/nginx/conf.d/default.conf:ro

volumes:
  database:
  one:
  two:
