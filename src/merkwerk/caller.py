"""Who is asking. The library filters every read and checks every write against this."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from merkwerk.errors import BadSetting, NotAllowed, NotFound
from merkwerk.text import fingerprint, quoted

Audience = Literal["private", "shared"]
TOOLSETS = ("core", "graph", "notes", "research", "upkeep")
DEFAULT_TOOLSETS = frozenset({"core", "graph", "notes"})
SLUG = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
SLUG_RULE = "1 to 64 of a-z, 0-9, dot, underscore and hyphen, starting with a letter or digit"
EVERYONE = "all"
OWNER = "owner"
"""The person whose private space is the home itself. Also the name of each person's own token."""

Right = Literal[
    "write", "user", "memory", "graph", "notes", "conversations",
    "user notes", "past", "pins", "projects", "upkeep",
]  # fmt: skip
STORES: tuple[Right, ...] = ("user", "memory", "graph", "notes", "conversations")
_OF_A_SHARED_SPACE = frozenset(STORES) - {"user", "conversations"}
_CLOSED_TO_SHARED: dict[Right, str] = {
    "projects": "A shared audience cannot name a project.",
    "user": "USER.md is closed to a shared audience.",
    "user notes": "The user scope is closed to a shared audience.",
    "conversations": "Past conversations are closed to a shared audience.",
    "past": "A shared audience cannot look into the past.",
    "pins": "A shared audience cannot change pinned blocks or a whole file.",
    "upkeep": "A shared audience cannot import, export, purge or review.",
}


def slugified(name: str) -> str:
    """A name as a harness may be called."""
    return re.sub(r"[^a-z0-9._-]+", "-", name.lower()).lstrip("._-")[:64] or "unknown"


def parse_audience(text: str) -> Audience:
    if text == "private":
        return "private"
    if text == "shared":
        return "shared"
    raise BadSetting(f"--audience must be 'private' or 'shared', not {text!r}.")


def parse_toolsets(text: str) -> frozenset[str]:
    names = frozenset(text.replace(",", " ").split())
    if not names or not names.issubset(TOOLSETS):
        raise BadSetting(f"--tools takes some of {','.join(TOOLSETS)}, not {text!r}.")
    return names


def parse_stores(text: str) -> frozenset[str]:
    names = frozenset(text.replace(",", " ").split())
    if not names or not names.issubset(STORES):
        raise BadSetting(f"--stores takes some of {','.join(STORES)}, not {text!r}.")
    return names


@dataclass(frozen=True)
class Share:
    space: str
    read_only: bool = False


@dataclass(frozen=True)
class Caller:
    name: str
    """The author of this caller's changes in history."""
    audience: Audience = "private"
    read_only: bool = False
    project: Path | None = None
    toolsets: frozenset[str] = DEFAULT_TOOLSETS
    harness: str | None = None
    """Its name among the sources and targets of notes. Without one, notes stay closed."""
    all_harnesses: bool = False
    """Whether it also sees notes that are meant for others."""
    user_scope: bool = False
    all_projects: bool = False
    """Whether its reads cover every project that it may reach."""
    credential: str = ""
    """What tells its token from any other, also from an earlier one of the same name."""
    stores: frozenset[str] = frozenset(STORES)
    reach: frozenset[str] | None = None
    """The ids of the projects that it may name besides that of its folder. None means all."""
    entered: str | None = None
    """The id of the project that it has named for this call."""
    person: str = OWNER
    reaches_private: bool = True
    """Whether it may use its person's private space."""
    shares: tuple[Share, ...] = ()
    """The shared spaces that it reads together with the private one."""
    space: str | None = None
    """The shared space that it is bound to, in place of the private one."""
    is_member: bool = False
    """Whether it is one of several people in its space, as opposed to the operator."""
    known_as: str | None = None
    """On a joined home, the name that its person has on the server."""
    heads: str | None = field(default=None, compare=False)
    """On a replica, where its spaces stood when its request came."""

    @classmethod
    def owner(cls, name: str, project: Path | None) -> "Caller":
        """The user in person, at the command line or the dashboard."""
        return cls(name, project=project, harness=name, all_harnesses=True, user_scope=True)

    def __post_init__(self) -> None:
        parse_audience(self.audience)

    @property
    def identity(self) -> str:
        """Who made a change. Anyone can claim a name, so the audience and the token count too."""
        return self._membership + fingerprint(self.audience, self.credential, self.name)

    def inside(self, space: str, read_only: bool = False) -> "Caller":
        """Bound to a shared space, whether or not it is a member."""
        narrowed = self.narrowed(self.audience, read_only, self.toolsets, _OF_A_SHARED_SPACE)
        return replace(narrowed, space=space, shares=(), user_scope=False, reaches_private=False)

    def bound_to(self, space: str) -> "Caller":
        """In this one of its spaces alone. Another's space is refused like one that is not."""
        if space == self.space or (space == self.person and self.reaches_private):
            return replace(self, shares=())
        if not (share := next((share for share in self.shares if share.space == space), None)):
            names = [quoted(name) for name in self.spaces]
            advice = f"Choose one of: {', '.join(names)}." if names else "None is shared with you."
            raise NotFound(f"There is no such space. {advice}")
        person = self.known_as or self.person
        name = person if self.name == OWNER else f"{person}/{self.name}"
        return replace(self.inside(space, share.read_only), name=name, is_member=True)

    @property
    def signature(self) -> str:
        """The source of its notes. A note's file takes no slash."""
        return (
            slugified(self.name.replace("/", ".")) if self.is_member else self.harness or "unknown"
        )

    @property
    def has_private_audience(self) -> bool:
        """Whether only its own person reads its answers."""
        return self.audience == "private"

    @property
    def is_at_home(self) -> bool:
        """Whether all that it reaches is the owner's private space, as for any single user."""
        return self.person == OWNER and self.reaches_private and not self.shares

    @property
    def spaces(self) -> list[str]:
        """The names of the shared ones."""
        return [self.space] if self.space is not None else [share.space for share in self.shares]

    @property
    def _membership(self) -> str:
        return f"{fingerprint(self.known_as or self.person)}:" * self.is_member

    def narrowed(
        self,
        audience: Audience,
        read_only: bool,
        toolsets: frozenset[str],
        stores: Collection[str] = STORES,
    ) -> "Caller":
        """This caller with no more than these rights."""
        return replace(
            self,
            audience="shared" if "shared" in (audience, self.audience) else "private",
            read_only=read_only or self.read_only,
            toolsets=toolsets & self.toolsets,
            stores=self.stores.intersection(stores),
        )

    def may(self, right: Right) -> bool:
        return not self._refusal(right)

    def require(self, *rights: Right) -> None:
        for right in rights:
            if refusal := self._refusal(right):
                raise NotAllowed(refusal)

    def require_whole(self) -> None:
        """Every store that its space has."""
        self.require(*(s for s in STORES if self.space is None or s in _OF_A_SHARED_SPACE))

    def may_undo(self, identity: str | None) -> bool:
        is_of_its_person = (identity or "").startswith(self._membership)
        return (self.may("past") and is_of_its_person) or identity == self.identity

    def is_among(self, readers: str) -> bool:
        """Whether something meant for these comma-separated harnesses is meant for it."""
        return self.all_harnesses or not {EVERYONE, self.harness}.isdisjoint(readers.split(","))

    def _refusal(self, right: Right) -> str | None:
        if right == "write" and self.read_only and self.is_member:
            return "You may only read in this space, so nothing was changed."
        if right == "write":
            return "This connection is read-only, so nothing was changed." * self.read_only
        if self.space is not None and right in ("user", "user notes", "conversations"):
            return "A shared space has no USER.md, no user notes and no conversations."
        if right in STORES and right not in self.stores:
            return f'The store "{right}" is closed to this connection.'
        if self.audience == "shared" and right in _CLOSED_TO_SHARED:
            return _CLOSED_TO_SHARED[right]
        if right == "user notes" and not self.user_scope:
            return (
                "The user scope is locked. The user can open it with ECC_MEMORY_ALLOW_USER_SCOPE=1."
            )
        return None
