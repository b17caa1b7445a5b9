"""The items that hold a text letter for letter. The index's terms say where to look."""

import json
from collections.abc import Collection
from typing import Any

from merkwerk.items import Item, Shelf
from merkwerk.search.analysis import substring_stems, substring_trigrams
from merkwerk.search.index import COLUMNS, Index, id_list, match_all

# SQLite's own lower() knows ASCII only, but is many times quicker than a call into Python.
_HOLDS = "instr(iif(length({0}) = length(CAST({0} AS BLOB)), lower({0}), lowercase({0})), ?1)"
# The rarest terms are chosen from this many, since each costs a look-up.
_MOST_STEMS, _MOST_TRIGRAMS = 8, 16
_SAMPLE, _MOST_SPANS = 24, 20_000
_LONGEST_PROBED = 1000
# Testing this many items is quicker than walking the long lists of common trigrams.
_FEW = 300


def containing(index: Index, text: str, shelves: Collection[Shelf]) -> list[Item]:
    """Items whose text holds this text, letter case ignored."""
    holds = f"shelf IN ({id_list(shelves)}) AND {_HOLDS.format('text')}"
    return [Item(*row) for row in _holders(index, COLUMNS, holds, text)]


def occurrences(
    index: Index, text: str, heads: Shelf, parts: Shelf
) -> list[tuple[int, int, str, str]]:
    """Like `containing`, but a head's `about` counts too. As id, parent, about and text."""
    holds = (
        f"shelf IN ({id_list([heads, parts])}) AND ({_HOLDS.format('text')}"
        f" OR shelf = {heads.id} AND {_HOLDS.format('about')})"
    )
    return _holders(index, "id, parent, about, text", holds, text)


def _holders(index: Index, columns: str, holds: str, text: str) -> list[Any]:
    """Test `holds` on as few items as the terms of the text allow."""

    def among(ids: str, *values: object) -> list[Any]:
        select = f"SELECT {columns} FROM items NOT INDEXED WHERE id IN ({ids}) AND {holds}"
        return index.database.rows(select, text.lower(), *values)

    def among_listed(ids: list[int]) -> list[Any]:
        return among("SELECT value FROM json_each(?2)", json.dumps(ids)) if ids else []

    start = text[:_LONGEST_PROBED]
    if stems := substring_stems(start)[:_MOST_STEMS]:
        if (ids := _measure(index, "stems", stems)) is None:
            ids = index.matching("stems", match_all(_rarest(index, "stems", stems, 2)), _FEW)
        if len(ids) > _FEW // 3 and len(stems) > 2:
            ids = index.matching("stems", match_all(stems), _FEW)
        # Finding nothing proves nothing: another version of the stemmer may have indexed it.
        if len(ids) < _FEW and (rows := among_listed(ids)):
            return rows
    if not (trigrams := list(dict.fromkeys(substring_trigrams(start)))):
        return index.database.rows(f"SELECT {columns} FROM items WHERE {holds}", text.lower())
    # Those of one word mostly occur together, so those that join two narrow the most.
    joining = [trigram for trigram in trigrams if trigram[1] == " "][:_MOST_STEMS]
    others = trigrams[:: -(-len(trigrams) // _MOST_TRIGRAMS)]
    if (ids := _measure(index, "trigrams", joining + others)) is not None:
        return among_listed(ids)
    probes = {*_rarest(index, "trigrams", joining, 3), *_rarest(index, "trigrams", others, 3)}
    return among("SELECT rowid FROM trigrams WHERE trigrams MATCH ?2", match_all(probes))


def _measure(index: Index, table: str, terms: list[str]) -> list[int] | None:
    """Learn how common each term is, unless one has so few holders that these will do."""
    if len(index.spans) > _MOST_SPANS:
        index.spans.clear()
    for term in terms:
        if (table, term) not in index.spans:
            if len(ids := index.matching(table, match_all([term]), _SAMPLE)) < _SAMPLE:
                return ids
            index.spans[table, term] = ids[-1] - ids[0]
    return None


def _rarest(index: Index, table: str, measured: list[str], count: int) -> list[str]:
    return sorted(measured, key=lambda term: -index.spans[table, term])[:count]
