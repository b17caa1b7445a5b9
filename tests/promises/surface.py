"""What others build on, one line a promise. To record additions, run this file.

Each key maps to a type. A key that starts with `needs` is something that a caller must supply, and
names its owner before the last ` > `.
"""

import contextlib
import dataclasses
import inspect
import json
import re
import tempfile
import typing
from pathlib import Path

import typer.main

import merkwerk
from merkwerk.caller import Caller
from merkwerk.cli.app import app
from merkwerk.conversations.operations import Conversations
from merkwerk.mcp.catalog import RESOURCES, TOOLS
from merkwerk.mcp.service import Service
from merkwerk.memory.graph import Graph
from merkwerk.memory.home import Home
from merkwerk.memory.notes import Notes
from merkwerk.settings import HttpSettings, Settings
from merkwerk.web.app import build_app
from merkwerk.web.credentials import Credentials

SNAPSHOT = Path(__file__).with_name("surface.json")


def broken(promised, now):
    """Why a caller that was written against `promised` could fail."""
    found = [
        f"{key}: was {kind!r}, is {now.get(key, 'gone')!r}"
        for key, kind in promised.items()
        if not key.startswith("needs ") and now.get(key) != kind
        # An option that takes any text still takes a path.
        if not (key.startswith("command ") and (kind, now.get(key)) == ("Path", "str"))
    ]
    return found + [
        f"{key}: newly required"
        for key in now.keys() - promised.keys()
        if key.startswith("needs ") and key.removeprefix("needs ").rpartition(" > ")[0] in promised
    ]


def current():
    parts = (_tools(), _command("merkwerk", typer.main.get_command(app)), _settings(), _routes())
    return dict(sorted(pair for part in (*parts, _python()) for pair in part))


def schema(key, node):
    choices = node.get("anyOf", [node])
    yield key, "value"
    for choice in choices:
        kinds = choice.get("type", "any")
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            yield f"{key} takes {kind}", "type"
        for value in choice.get("enum", ()):
            yield f"{key} = {value}", "choice"
        if "items" in choice:
            yield from schema(f"{key}[]", choice["items"])
        for name, child in choice.get("properties", {}).items():
            yield from schema(f"{key} > {name}", child)
        for name in choice.get("required", ()):
            yield f"needs {key} > {name}", "required"


def _tools():
    for name, tool in TOOLS.items():
        yield f"tool {name}", tool.toolset
        yield from schema(f"tool {name} input", tool.listing.input_schema)
    for uri, resource in RESOURCES.items():
        yield f"resource {uri}", resource.listing.mime_type


def _command(path, command):
    yield f"command {path}", "command"
    position = 0
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            names = [f"argument {(position := position + 1)}"]
        for name in names:
            yield f"command {path} > {name}", _type(parameter.type_descriptor.annotation)
        if parameter.required:
            yield f"needs command {path} > {names[0]}", "required"
    for name, child in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", child)


def _settings():
    source = Path(inspect.getfile(Settings)).read_text(encoding="utf-8")
    for name in re.findall(r'env\.get\("([A-Z_]+)"', source):
        yield f"setting {name}", "variable"


def _routes():
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Settings.load({"MERKWERK_MODEL": "off"}, home=folder))
        caller, http = Caller("owner"), HttpSettings(public_url="https://memory.example.org")
        with contextlib.closing(Service(merkwerk.Memory.of(home, caller), lambda _: caller)) as on:
            credentials = Credentials(on, http, "x" * 32, caller.toolsets)
            routes = build_app(on, credentials, http.public_url).routes
    for route in routes:
        for method in getattr(route, "methods", None) or ["*"]:
            yield f"route {method} {route.path}", "route"


def _python():
    exported = [getattr(merkwerk, name) for name in merkwerk.__all__]
    yield from ((f"python export {name}", "name") for name in merkwerk.__all__)
    waiting, seen = [*filter(inspect.isclass, exported), Graph, Notes, Conversations], set()
    while waiting:
        if (cls := waiting.pop()) in seen:
            continue
        seen.add(cls)
        if dataclasses.is_dataclass(cls):
            for field in dataclasses.fields(cls):
                if not field.name.startswith("_"):
                    yield f"python {cls.__name__}.{field.name}", _type(field.type)
                    waiting += _records(field.type) if cls in exported else []
            if cls not in exported and cls not in (Graph, Notes, Conversations):
                continue
        for name, function in inspect.getmembers(cls, inspect.isroutine):
            wanted = not name.startswith("_") or (name == "__init__" and cls in exported)
            if wanted and name in vars(cls) and name not in _INTERNAL.get(cls, ()):
                signature = inspect.signature(function)
                yield from _function(f"python {cls.__name__}.{name}()", signature)
                waiting += _records(signature.return_annotation)


# Public only for Merkwerk's other layers: they hand out its inner parts.
_INTERNAL = {merkwerk.Memory: ("of",), Notes: ("open", "places", "vaults", "vault_for_saving")}


def _function(key, signature):
    yield key, _type(signature.return_annotation)
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if name != "self":
            yield f"{key} > {name}", _type(parameter.annotation)
            if parameter.kind < parameter.KEYWORD_ONLY:
                yield f"{key} position {position}", name
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is parameter.empty and not variadic:
                yield f"needs {key} > {name}", "required"


def _records(annotation):
    if dataclasses.is_dataclass(annotation):
        return [annotation]
    return [record for part in typing.get_args(annotation) for record in _records(part)]


def _type(annotation):
    """Without module names, which may change, and alike on every Python."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, type(int | str)):
        return " | ".join(sorted(map(_type, parts)))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_type, parts))}]"
    return getattr(annotation, "__name__", str(annotation))


if __name__ == "__main__":
    surface = current()
    if SNAPSHOT.exists() and (problems := broken(json.loads(SNAPSHOT.read_bytes()), surface)):
        raise SystemExit("\n".join(problems))
    SNAPSHOT.write_bytes(json.dumps(surface, indent=0).encode() + b"\n")
