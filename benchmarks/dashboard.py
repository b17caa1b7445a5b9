"""Each dashboard page at 100,000 items, with one entity of 5,000 observations and relations."""

import urllib.request
from http.cookiejar import CookieJar
from typing import Any

from harness import MERKWERK, RELEASE, Sandbox, Text, median_ms, print_table, serving

_TOKEN = "benchmark-owner-token"
_PAGES = ["/profile", "/graph", "/entity?name=Hub", "/notes", "/review", "/history", "/access"]
_PAGES += ["/graph?q=mueller", "/conversations"]
_NEW = ["/projects", "/people", "/health", "/transfer"]


def measure(program: str, pages: list[str]) -> dict[str, float]:
    text, settings = Text(), {"MCP_AUTH_TOKEN": _TOKEN, "ECC_MEMORY_HARNESS": "bot"}
    with Sandbox(program, None, MERKWERK_MODEL="off", **settings) as box:
        entities = text.write_graph(box.graph, 19_000)
        with box.stdio() as client:
            facts = [text.words(10) for _ in range(5000)]
            hub: dict[str, Any] = {"name": "Hub", "entityType": "thing", "observations": facts}
            client.call("create_entities", entities=[hub])
            links = [
                {"from": "Hub", "to": e["name"], "relationType": "knows"} for e in entities[:5000]
            ]
            client.call("create_relations", relations=links)
            for _ in range(100):
                client.call("remember", text=text.words(10))
                client.call("memory_save", title=text.words(4), body=text.words(80))
        words = "+".join(facts[0].split()[:4])
        paths = ["/healthz", "/", f"/?q={words}", f"/preview?q={words}", *pages]
        with serving(box) as port:
            cookies = urllib.request.HTTPCookieProcessor(CookieJar())
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)

            def get(path: str) -> None:
                with browser.open(f"http://127.0.0.1:{port}{path}") as reply:
                    assert "sign-in" not in reply.url
                    reply.read()

            get(f"/?token={_TOKEN}")
            return {f"`{path.replace(words, '…')}`": median_ms(get, [path] * 7) for path in paths}


if __name__ == "__main__":
    print_table({"Now": measure(MERKWERK, _PAGES + _NEW), "Released": measure(RELEASE, _PAGES)})
