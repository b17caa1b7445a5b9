FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/merkwerk \
    && /opt/merkwerk/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.11-slim
# The files in an Ida-Memory volume belong to this uid.
RUN useradd --uid 10001 --no-log-init --no-create-home --home-dir /data/home \
        --shell /usr/sbin/nologin merkwerk \
    && install -d -o 10001 -g 10001 -m 700 /data
COPY --from=build /opt/merkwerk /opt/merkwerk

# HOME is not /data, because a user's home folder cannot be the project that holds the notes.
# On any address but loopback, the server refuses to start without MCP_AUTH_TOKEN.
ENV PATH=/opt/merkwerk/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HOME=/data/home \
    HF_HOME=/data/models \
    MERKWERK_HOME=/data \
    MERKWERK_RESIDENT=off \
    MEMORY_FILE_PATH=/data/memory.jsonl \
    MCP_HOST=0.0.0.0 \
    MCP_PORT=4568

USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 4568

# http.client, because urllib would send the check through a configured proxy.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s --retries=3 \
    CMD ["python", "-I", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['MCP_PORT']), timeout=8); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]

CMD ["merkwerk", "serve"]
