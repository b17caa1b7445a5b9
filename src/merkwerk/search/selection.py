"""Which of the ranked items are worth showing."""

from collections.abc import Sequence

from merkwerk.items import HEADING_SEPARATOR
from merkwerk.markdown import lead_in
from merkwerk.search.ranking import Hit
from merkwerk.search.versions import collapsed

_LEAST_SHARE = 0.3
# A paraphrase can be as faint as a chance hit, so the first places are open to faint ones.
_OPEN_PLACES = 5
_FAINT = 0.1


def good(hits: Sequence[Hit]) -> list[Hit]:
    """Without the weak tail and without repeats."""
    kept: list[Hit] = []
    for hit in hits:
        if kept and hit.fit < _LEAST_SHARE * kept[0].fit:
            continue
        is_open = len(kept) < _OPEN_PLACES and (hit.closeness or 0) >= _FAINT
        if is_open or hit.is_reply or hit.matches:
            kept.append(hit)
    # The blocks that a lead-in announces name it in `about`, so it adds nothing.
    headings = {hit.item.about.rpartition(HEADING_SEPARATOR)[2] for hit in kept}
    return collapsed([hit for hit in kept if lead_in(hit.item.text) not in headings])
