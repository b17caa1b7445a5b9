"""Fill a home with the installed release, whose Python runs this file. Prints what it wrote."""

import json
import sqlite3
import sys
from pathlib import Path

from merkwerk import Draft, Entity, Memory, Relation
from merkwerk.access.grants import Grants
from merkwerk.access.tokens import Token
from merkwerk.browsing import profile
from merkwerk.browsing.graph_editing import Correction
from merkwerk.browsing.review import Review

PEOPLE = "## Ida\n\n- Keeps bees.\n- Rows on Sundays.\n\n## Carl\n\n- Keeps bees.\n- Brews cider.\n"


def fill(home):
    (home / "memory").mkdir(parents=True)
    (home / "memory/MEMORY.md").write_text(PEOPLE)
    memory, changes, files = Memory(home, client="assistant", project=home), {}, {}
    owner = Memory(home, client="dashboard", project=home)

    def save(target, old, new):
        whole = profile.whole(owner, target)
        return profile.save(owner, target, whole.text.replace(old, new), whole.digest)[0]

    def pin(text):
        return profile.set_pinned(owner, memory.recall(text).items[0].ref, True)

    def step(name, work):
        files[name] = {path.name: path.read_text() for path in home.glob("memory/*.md")}
        changes[name] = owner.database.run(work)

    def rename():
        (correction := Correction(owner, "Radladen")).rename("Radwerk")
        return correction.change

    memory.remember("Prefers short answers.", target="user")
    session = memory.start_session().id
    memory.remember("Lebt in Lübeck.", target="user")
    jorg = Entity("Jörg", "person", ["Plays the cello", "Owns a canoe"])
    memory.graph.create_entities([jorg, Entity("Radladen", "shop", ["Opens at nine"])])
    memory.graph.create_relations([Relation("Jörg", "Radladen", "runs")])
    memory.notes.save(Draft("Gears", "Use a wide cassette.", scope="project"))
    (other := home.parent / "other").mkdir()
    with Memory(home, client="assistant", project=other) as elsewhere:
        elsewhere.notes.save(Draft("Health", "Has xanthoquill.", scope="project"))
    memory.remember("The weekly review is on Monday.")
    owner.database.run(lambda: Review(owner).keep_all(1 << 40))
    kept = memory.remember("The shop closes at six.").ref
    owner.database.run(lambda: Review(owner).keep(kept))
    memory.remember("Repairs accordions", about="Jörg")
    memory.notes.save(Draft("Brakes", "Bleed them yearly.", scope="project"))
    changes["forget"] = memory.forget("Owns a canoe").change
    step("rename", rename)
    step("revise", lambda: owner.revise("weekly review", "The weekly review is on Friday.").change)
    step("pin", lambda: pin("Rows on Sundays"))
    step("save", lambda: save("user", "Lübeck.", "Kiel.\n\n<!-- moved -->"))
    step("add", lambda: owner.remember("Allergic to hazelnuts.", pinned=True).change)

    message = {"sender": "human", "text": "Which tandem climbs best?"}
    export = home.parent / "conversations.json"
    export.write_text(json.dumps([{"uuid": "1", "name": "Bikes", "chat_messages": [message]}]))
    memory.conversations.import_from([export])
    token = memory.home.tokens.add(Token("phone", frozenset({"core"}), read_only=True))
    grants = Grants(memory.home.tokens)
    grants.register("web-client", None, "{}")
    issued = grants.redeem(grants.approve(Token("web", client="Web"), "web-client", "{}"))
    cards = owner.database.run(lambda: Review(owner).queue().cards)
    facts = {
        "changes": changes,
        "files": files,
        "history": [entry.as_json() for entry in memory.history()],
        "waiting": sorted(card.fact.text for card in cards),
        "session": session,
        "token": token,
        "refresh": issued.refresh,
    }
    memory.close()
    owner.close()
    with sqlite3.connect(home / "merkwerk.db") as database:
        # In place of the model, which is too slow here. The upgrade never looks into a vector.
        database.execute("INSERT INTO vectors SELECT NULL, id, shelf, x'01' FROM items")
        database.execute("DELETE FROM backlog")
        select = "SELECT ref, text, author, date FROM items JOIN shelves ON shelves.id = shelf"
        facts["items"] = database.execute(f"{select} WHERE kind != 'entity'").fetchall()
    database.close()
    return facts


if __name__ == "__main__":
    json.dump(fill(Path(sys.argv[1])), sys.stdout)
