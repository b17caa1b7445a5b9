"""How long commands, hooks and servers take to start, with 1,000 facts. Usage: starts.py"""

import json
import statistics
import subprocess
import sys

from harness import MERKWERK, Sandbox, Text, median_ms, print_table

_BARE_SERVER = """
import anyio, mcp_types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
async def tools(*_): return mcp_types.ListToolsResult(tools=[])
async def main():
    server = Server("bare", on_list_tools=tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())
anyio.run(main)
"""
_RUNS = range(9)


def main() -> None:
    def command(*args: str, stdin: str = "") -> float:
        return median_ms(lambda _: box.run(*args, stdin=stdin), _RUNS)

    def spawn(*command: str) -> float:
        with box.stdio(command) as client:
            return client.start_ms

    with Sandbox() as box:
        question = Text().write_graph(box.graph, 200)[7]["observations"][0]
        prompt = json.dumps({"prompt": question})
        box.run("index")
        # In turns, so that a busy moment hits both alike.
        spawns = [
            (spawn(sys.executable, "-c", _BARE_SERVER), spawn(MERKWERK, "stdio", "--client", "b"))
            for _ in _RUNS
        ]
        figures = {
            "baseline: Python alone": median_ms(
                lambda _: subprocess.run([sys.executable, "-c", ""]), _RUNS
            ),
            "baseline: a bare SDK server, to `tools/list`": statistics.median(s[0] for s in spawns),
            "`stdio`, to `tools/list`": statistics.median(s[1] for s in spawns),
            "`--help`": command("--help"),
            "prompt hook, with the model": command("hook", "UserPromptSubmit", stdin=prompt),
        }
        box.env["MERKWERK_MODEL"] = "off"
        figures["prompt hook, by words"] = command("hook", "UserPromptSubmit", stdin=prompt)
        figures["session hook"] = command("hook", "SessionStart", stdin="{}")
        figures["`recall`, by words"] = command("recall", question)
    print_table({"ms": figures})


if __name__ == "__main__":
    main()
