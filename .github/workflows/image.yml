name: Image

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

# One at a time, so that an older commit cannot overwrite `latest`.
concurrency: image-${{ github.ref }}

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # scripts/install-release needs the released commit
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: .ci/run

  image:
    needs: test
    strategy:
      matrix:
        include:
          - {platform: linux/amd64, runner: ubuntu-24.04}
          - {platform: linux/arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v7
      - name: Start as a user would
        run: |
          printf 'MCP_AUTH_TOKEN=%s\nMERKWERK_MODEL=off\n' "$(openssl rand -hex 32)" >.env
          docker compose up --detach --wait --wait-timeout 120
      - name: Write with a named token, restart and read
        run: |
          token=$(docker compose exec -T merkwerk merkwerk token add smoke --json | jq -er .token)
          call() {
            curl --silent --show-error --fail --oauth2-bearer "$token" http://127.0.0.1:4568/mcp \
              --json '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":'"$1"'}'
          }
          call '{"name":"create_entities","arguments":{"entities":[{"name":"Kiel","entityType":"city","observations":["has a harbour"]}]}}'
          docker compose down
          docker compose up --detach --wait --wait-timeout 120
          call '{"name":"open_nodes","arguments":{"names":["Kiel"]}}' | grep harbour
          docker compose exec -T merkwerk merkwerk backup
          docker compose exec -T merkwerk merkwerk doctor
      - name: Refuse a request and a start without a token
        run: |
          test "$(curl --silent --output /dev/null --write-out '%{http_code}' --json '{}' http://127.0.0.1:4568/mcp)" = 401
          timeout 60 docker run --rm merkwerk:local 2>&1 | grep 'MCP_AUTH_TOKEN must be set'
      - if: failure()
        run: docker compose logs
      - name: Push the image that was tested
        if: github.event_name == 'push'
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
          PLATFORM: ${{ matrix.platform }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          part="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/merkwerk:sha-${GITHUB_SHA::7}-${PLATFORM#linux/}"
          docker tag merkwerk:local "$part"
          docker push "$part"

  publish:
    needs: image
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions:
      packages: write
    steps:
      - name: Give both platforms one name
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || 'latest' }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/merkwerk"
          commit="$image:sha-${GITHUB_SHA::7}"
          docker buildx imagetools create --tag "$image:$TAG" --tag "$commit" \
            "$commit-amd64" "$commit-arm64"
