"""The rules of the architecture that the direction of imports cannot hold."""

import ast
import re

from merkwerk.items import SOURCES
from support import ROOT

PACKAGE = ROOT / "src/merkwerk"
MODULES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}
_MADE = re.compile(r"CREATE (?:VIRTUAL )?TABLE (?:IF NOT EXISTS )?(\w+)")
_USED = re.compile(r"\b(?:FROM|JOIN|INTO|UPDATE|TABLE) (\w+)")
# The first splits the one database of format 1. The second holds the verbs of notes alone.
_KNOW_ONE_STORE = ("memory/upgrade.py", "memory/notes.py")
_STORE_CLASS = re.compile(r"(Graph|Profile|Vault|Note)s?(Store|Editor)|Stored")


def strings(node):
    constants = (n.value for n in ast.walk(node) if isinstance(n, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def names(node):
    return {getattr(n, "attr", None) or getattr(n, "id", "") for n in ast.walk(node)}


def comparisons(tree):
    """Each comparison, `match` and `isinstance`, as its line and the expressions that it tests."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            yield node.lineno, [node.left, *node.comparators]
        elif isinstance(node, ast.Match):
            yield node.lineno, [node.subject, *(case.pattern for case in node.cases)]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
            yield node.lineno, node.args


def branches_on_a_store(sides):
    named = {text for side in sides for text in strings(side)} & set(SOURCES)
    words = {name for side in sides for name in names(side)}
    classes = {n.id for side in sides for n in getattr(side, "elts", [side]) if hasattr(n, "id")}
    # Toolsets, folders, scopes and roles have some of the same names.
    is_source = named and words & {"source", "sources", "store", "target"}
    return bool(is_source) or any(_STORE_CLASS.fullmatch(name) for name in classes)


def test_a_table_is_named_only_in_the_package_that_owns_it():
    def tables(pattern):
        return {
            (name, table)
            for name, tree in MODULES.items()
            if name != "memory/upgrade.py"  # it splits the one database of format 1
            for text in strings(tree)
            for table in pattern.findall(text)
        }

    def package(name):
        return name.rpartition("/")[0]

    owned = {(package(name), table) for name, table in tables(_MADE)}
    assert {("search", "items"), ("journal", "changes"), ("stores/graph", "relations")} <= owned
    known = {table for _, table in owned}
    assert not [(n, t) for n, t in tables(_USED) if t in known and (package(n), t) not in owned]


def test_no_code_outside_the_stores_branches_on_the_name_of_one():
    assert branches_on_a_store([ast.parse('fact.source == "graph"')])
    assert not [
        f"{name}:{line}"
        for name, tree in MODULES.items()
        if not name.startswith("stores/") and name not in _KNOW_ONE_STORE
        for line, sides in comparisons(tree)
        if branches_on_a_store(sides)
    ]


def test_only_the_caller_compares_an_audience():
    comparing = {
        name
        for name, tree in MODULES.items()
        for _, sides in comparisons(tree)
        for side in sides
        if "audience" in names(side) or {"shared", "private"} & set(strings(side))
    }
    assert comparing == {"caller.py"}
