"""The container files agree with one another and with the server, and keep their hardening."""

import json
import re
from pathlib import Path

import yaml

from merkwerk.settings import HttpSettings
from merkwerk.transfer.home_copy import NOT_BACKED_UP

ROOT = Path(__file__).parents[2]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def instructions(name):
    return re.findall(rf"^{name} +(.*)", read("Dockerfile").replace("\\\n", ""), re.MULTILINE)


SERVICE = yaml.safe_load(read("compose.yaml"))["services"]["merkwerk"]
ENV = dict(pair.split("=") for line in instructions("ENV") for pair in line.split())


def test_the_container_has_no_privileges():
    assert instructions("USER") == ["10001:10001"]
    assert SERVICE["read_only"] is True
    assert SERVICE["cap_drop"] == ["ALL"]
    assert SERVICE["security_opt"] == ["no-new-privileges:true"]
    assert SERVICE["tmpfs"] == ["/tmp"]
    assert not {"user", "privileged", "cap_add", "network_mode"} & SERVICE.keys()


def test_the_servers_port_is_published_on_loopback_only():
    port = str(HttpSettings().port)
    assert [ENV["MCP_PORT"]] == instructions("EXPOSE") == [port]
    assert SERVICE["ports"] == [f"127.0.0.1:${{MCP_PORT:-{port}}}:{port}"]
    assert "MCP_PORT" not in SERVICE["environment"]
    assert "env_file" not in SERVICE


def test_a_token_is_required_and_none_is_shipped():
    assert SERVICE["environment"]["MCP_AUTH_TOKEN"].startswith("${MCP_AUTH_TOKEN:?")
    assert "MCP_AUTH_TOKEN=" in read(".env.example").splitlines()
    assert "MCP_AUTH_TOKEN" not in ENV


def test_all_state_is_in_the_volume_that_ida_memory_used():
    assert SERVICE["volumes"] == ["ida-memory-data:/data"]
    assert instructions("VOLUME") == [ENV["MERKWERK_HOME"]] == ["/data"]
    assert instructions("WORKDIR")[-1] == "/data"
    assert ENV["MEMORY_FILE_PATH"] == "/data/memory.jsonl"
    assert SERVICE["environment"]["MEMORY_FILE_PATH"].endswith(":-/data/memory.jsonl}")
    assert re.fullmatch(r"/data/\w+", ENV["HOME"])
    assert ENV["HF_HOME"].removeprefix("/data/") in NOT_BACKED_UP


def test_the_example_lists_the_variables_that_compose_reads():
    listed = set(re.findall(r"^#?([A-Z_]+)=", read(".env.example"), re.MULTILINE))
    used = set(re.findall(r"\$\{(\w+)", read("compose.yaml")))
    assert listed == used | {"COMPOSE_PROJECT_NAME"}


def test_the_build_sees_what_it_copies_and_nothing_else():
    rules = [line for line in read(".dockerignore").splitlines() if not line.startswith("#")]
    copies = [line.split()[:-1] for line in instructions("COPY") if "--from" not in line]
    copied = {name for names in copies for name in names}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / name).exists() for name in copied)


def test_the_server_gets_signals_directly_and_has_a_health_check():
    assert [json.loads(line) for line in instructions("CMD")] == [["merkwerk", "serve"]]
    [check] = instructions("HEALTHCHECK")
    program = json.loads(check.partition("CMD")[2])[-1]
    assert "/healthz" in compile(program, "health check", "exec").co_consts


def test_compose_passes_on_every_setting_that_the_image_does_not_fix():
    settings = set(re.findall(r'env\.get\("(\w+)"', read("src/merkwerk/settings.py")))
    assert {"MERKWERK_RATE_LIMIT", "ECC_MEMORY_HARNESS"} <= settings
    passed = SERVICE["environment"]
    assert settings - passed.keys() - ENV.keys() == {"USERPROFILE"}
    assert all(value.startswith(f"${{{name}:") for name, value in passed.items())


def test_only_a_tested_push_is_published_and_for_both_platforms():
    jobs = yaml.safe_load(read(".github/workflows/image.yml"))["jobs"]
    image, publish = jobs["image"], jobs["publish"]
    assert (image["needs"], publish["needs"]) == ("test", "image")
    push = image["steps"][-1]
    assert push["if"] == publish["if"] == "github.event_name == 'push'"
    assert SERVICE["image"].partition(":-")[2].rstrip("}") in push["run"]
    platforms = [entry["platform"] for entry in image["strategy"]["matrix"]["include"]]
    assert platforms == ["linux/amd64", "linux/arm64"]
    assert re.findall(r"\$commit-(\w+)", publish["steps"][-1]["run"]) == ["amd64", "arm64"]


def test_workflows_that_run_python_fetch_the_released_commit():
    for workflow in (ROOT / ".github/workflows").iterdir():
        for job in yaml.safe_load(workflow.read_bytes())["jobs"].values():
            if any("setup-python" in step.get("uses", "") for step in job["steps"]):
                assert job["steps"][0]["with"] == {"fetch-depth": 0}


def test_the_replicas_share_one_database_behind_one_published_port():
    services = yaml.safe_load(read("compose.replicas.yaml"))["services"]
    replicas = {name: own for name, own in services.items() if "build" in own}
    assert [name for name, own in services.items() if "ports" in own] == ["proxy"]
    assert re.findall(r"server (\w+):4568", read("examples/replicas.nginx.conf")) == [*replicas]
    for own in replicas.values():
        assert "@database/" in own["environment"]["MERKWERK_DATABASE_URL"]
        assert (own["read_only"], own["cap_drop"]) == (True, ["ALL"])
    assert "[postgres]" in read("Dockerfile")
