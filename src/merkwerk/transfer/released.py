"""The ids that the first release gave to imported pages, so that they are not added again."""

import hashlib
import re

from merkwerk.stores.notes import frontmatter, values
from merkwerk.stores.notes.records import Fault

CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def note_id(scope: str, file_name: str, text: str) -> str:
    text = CONTROL.sub("", text)
    try:
        matter = frontmatter.read(text)
    except Fault:
        matter = None
    body = values.trim(text[matter.body_start if matter else 0 :])
    field = matter.fields.get("description") if matter else None
    description = " ".join(field.value.split()) if field and isinstance(field.value, str) else ""
    if description not in body:
        body = values.trim(f"{description}\n\n{body}")
    named = "\0".join([scope, file_name, body]).encode(errors="replace")
    return f"mem_import_{hashlib.sha256(named).hexdigest()[:20]}"
