"""What a home accepts from another: a known shape, and text that passes the guard."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from merkwerk.errors import BadInput
from merkwerk.guard import secret_in, takeover_in, without_hidden
from merkwerk.guard.sifting import maybe_withheld
from merkwerk.journal.changes import LAYOUT, Edit
from merkwerk.journal.parcels import Parcel
from merkwerk.stores.graph.withheld import holds_secret
from merkwerk.sync.routes import kind_at, sides
from merkwerk.text import compact_json

_Id = Annotated[str, Field(pattern=r"^c[0-9a-f]{1,32}$")]
_Project = Annotated[str, Field(pattern=r"^[0-9a-f]{10}$")]
_Address = Annotated[str, Field(pattern=r"^[a-z-]{1,16}(:[0-9a-f]{10})?$")]
_Short = Annotated[str, Field(max_length=1000)]
_Moment = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT[\d:.]{8,15}Z$")]
_Drop = tuple[_Address, _Short, _Short]
# In characters. Four bytes for each still fit into a request.
_LARGEST_EDIT = 3_000_000
_closed = with_config(ConfigDict(extra="forbid", strict=True))
_OF_AN_ENTITY = {"type", "name", "entityType", "observations"}
_OF_A_RELATION = {"type", "from", "to", "relationType"}


@with_config(ConfigDict(strict=True))
class _Side(TypedDict, total=False):
    by: _Short | None
    date: _Moment | None
    project: _Project | None
    trail: list[tuple[Annotated[int, Field(ge=1, le=7)], str]]
    pinned: bool | None
    follows: str | None
    digest: str | None
    cuts: list[tuple[int, str | None]]
    legacy: list[str]
    id: str
    title: str
    kind: str
    scope: Literal["project", "team", "user"]
    status: Literal["active", "rejected", "superseded"]
    sourceHarness: str
    targetHarnesses: list[str]
    tags: list[str]
    links: list[str]
    createdAt: _Moment
    updatedAt: _Moment
    body: str
    foreign: str
    path: str


@with_config(ConfigDict(strict=True))
class _Detail(TypedDict, total=False):
    was: _Side | None
    now: _Side | None
    type: str
    to: str
    extra: dict[str, Any]
    follows: str | tuple[str, str, str] | None
    moved: int
    successor: str


@_closed
class _Edit(TypedDict):
    kind: _Short
    about: str
    before: str | None
    after: str | None
    detail: _Detail


@_closed
class _Change(TypedDict):
    by: _Short
    action: Annotated[str, Field(pattern=r"^[a-z_ -]{1,40}$")]
    undoes: _Id | None
    id: _Id
    at: _Moment
    identity: _Short | None
    project: _Project | None


@_closed
class _Described(TypedDict):
    id: _Project
    name: _Short
    keys: list[Annotated[str, Field(max_length=5000)]]
    merged: list[_Project]


@_closed
class _Trace(TypedDict):
    salt: _Short
    length: Annotated[int, Field(ge=4, le=1 << 20)]
    hint: Annotated[int, Field(ge=0, lt=1 << 24)]
    digest: _Short
    seal: _Short


@_closed
class _Parcel(TypedDict):
    change: _Change
    edits: NotRequired[list[tuple[_Address, _Edit]]]
    drops: NotRequired[list[_Drop]]
    revises: NotRequired[list[tuple[_Drop, _Drop]]]
    projects: NotRequired[list[_Described]]
    part_of: NotRequired[_Id]
    trace: NotRequired[_Trace]
    settles: NotRequired[list[_Short]]
    seal: NotRequired[_Short]


_PARCEL, _DETAIL = TypeAdapter(_Parcel), TypeAdapter(_Detail)


def read(data: object) -> Parcel:
    """Check the shape of the JSON that another machine sent, and return it as a parcel."""
    try:
        _PARCEL.validate_json(body := compact_json(data))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][:5]))[:80]
        raise BadInput(f"A change is malformed, at {place or 'its top'}.") from None
    parcel = Parcel.load(body)
    if not all(_is_sound(address, edit) for address, edit in parcel.edits):
        raise BadInput(f"Change {parcel.id} has an edit that fits no store.")
    return parcel


def require_harmless(parcel: Parcel, is_shared: bool) -> None:
    names = [name for project in parcel.projects for name in project["keys"]]
    in_names = "a secret" * holds_secret([parcel.change.by, *names])
    if reason := next(filter(None, objections(parcel.edits, is_shared)), in_names):
        remedy = "Erase that text with `merkwerk purge` where it was written."
        raise BadInput(f"Change {parcel.id} holds {reason}, so it was refused. {remedy}", "secret")


def may_leave(edits: Sequence[tuple[str, Edit]], is_shared: bool) -> list[bool]:
    """For each own edit, whether the other side would take it. An old history may hold anything."""

    def has_shape(edit: Edit) -> bool:
        try:
            _DETAIL.validate_json(detail := compact_json(edit.detail))
        except ValidationError:
            return False
        return sum(len(text or "") for text in (edit.before, edit.after, detail)) <= _LARGEST_EDIT

    found = zip(edits, objections(edits, is_shared), strict=True)
    return [not reason and has_shape(e) and _is_sound(at, e) for (at, e), reason in found]


def objections(edits: Sequence[tuple[str, Edit]], is_shared: bool) -> Iterator[str]:
    """Yield for each edit why the guard refuses it, or an empty text if it passes.

    Takeover text is refused only in a shared space. Between one person's machines it is flagged, as
    after a hand edit.
    """
    texts = [[*_strings([edit.about, edit.before, edit.after, edit.detail])] for _, edit in edits]
    doubtful = maybe_withheld([*{text for own in texts for text in own}])
    for (address, edit), own in zip(edits, texts, strict=True):
        odd = doubtful.intersection(own)
        if any(map(secret_in, odd)) or holds_secret(edit.detail.get("extra")):
            yield "a secret"
        elif edit.kind != LAYOUT and any(without_hidden(text) != text for text in odd):
            yield "hidden characters"
        elif is_shared and kind_at(address).goes_into_prompts:
            new = _strings([edit.after, edit.now])
            yield "text that may take over an assistant" * any(map(takeover_in, new))
        else:
            yield ""


def _is_sound(address: str, edit: Edit) -> bool:
    try:
        records = sides(address, edit)
    except (LookupError, TypeError, ValueError):
        return False
    has_origins = all(("by" in side) == ("date" in side) for side in (edit.was, edit.now))
    is_placed = any(records) or kind_at(address).has_layout
    return is_placed and has_origins and not _repeats_a_key(edit)


def _repeats_a_key(edit: Edit) -> bool:
    """An extra key of the graph file must not stand for one of the record's own."""
    own = _OF_A_RELATION if "to" in edit.detail else _OF_AN_ENTITY
    return not own.isdisjoint(edit.detail.get("extra", ()))


def _strings(value: Any) -> Iterator[str]:
    stack = [value]
    while stack:
        if isinstance(value := stack.pop(), str):
            yield value
        elif isinstance(value, list | tuple | dict):
            stack += value.values() if isinstance(value, dict) else value
