services:
  merkwerk:
    build: .
    image: ${MERKWERK_IMAGE:-merkwerk:local}
    # Never ask a registry for the local name, which a stranger could publish there.
    pull_policy: ${MERKWERK_PULL_POLICY:-build}
    restart: unless-stopped
    ports:
      # MCP_PORT in .env is the host's port; inside the container it stays 4568.
      - "127.0.0.1:${MCP_PORT:-4568}:4568"
    environment:
      MCP_AUTH_TOKEN: ${MCP_AUTH_TOKEN:?Set it in .env. Make one with openssl rand -hex 32}
      MEMORY_FILE_PATH: ${MEMORY_FILE_PATH:-/data/memory.jsonl}
      MERKWERK_PUBLIC_URL: ${MERKWERK_PUBLIC_URL:-}
      MERKWERK_DATABASE_URL: ${MERKWERK_DATABASE_URL:-}
      MERKWERK_MODEL: ${MERKWERK_MODEL:-}
      MERKWERK_SEARCH: ${MERKWERK_SEARCH:-}
      SEARCH_RESULT_LIMIT: ${SEARCH_RESULT_LIMIT:-}
      MERKWERK_RATE_LIMIT: ${MERKWERK_RATE_LIMIT:-}
      ECC_MEMORY_HARNESS: ${ECC_MEMORY_HARNESS:-}
      ECC_MEMORY_ALLOW_USER_SCOPE: ${ECC_MEMORY_ALLOW_USER_SCOPE:-}
      ECC_MEMORY_PROJECT_ROOT: ${ECC_MEMORY_PROJECT_ROOT:-}
      ECC_MEMORY_USER_ROOT: ${ECC_MEMORY_USER_ROOT:-}
    volumes:
      - ida-memory-data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # Time to finish open requests and to write a large graph file.
    stop_grace_period: 30s
    logging:
      driver: local # rotates by itself

volumes:
  # Named as in Ida-Memory, so that the same Compose project finds the same volume.
  ida-memory-data:
