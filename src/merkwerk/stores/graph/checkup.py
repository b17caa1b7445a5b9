"""What is wrong with the graph's files, for `doctor`."""

from collections.abc import Iterator

from merkwerk.errors import StorageError
from merkwerk.guard import secret_in, takeover_in
from merkwerk.storage import files
from merkwerk.stores.graph.dialects import Damage, decode_joined, scan
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.file import GraphFile, Pending
from merkwerk.stores.graph.withheld import texts_in
from merkwerk.stores.protocol import Problem


def problems(file: GraphFile, stuck: bool, flags: bool = True) -> list[Problem]:
    """`stuck` says that a checkpoint has just failed. Otherwise pending changes are no fault."""
    found: list[Problem] = []
    checks = [
        (file.path, _content(file, flags)),
        (file.path, _permissions(file)),
        *([(file.pending, _pending(file))] if stuck else []),
        (file.rejected, _rejected(file)),
    ]
    for path, check in checks:
        try:
            found += check
        except (OSError, StorageError) as error:
            remedy = "Make it a file that you and this version of Merkwerk can read."
            found.append(Problem(path, None, f"cannot be read ({error})", remedy))
    return found


def _content(file: GraphFile, flags: bool) -> Iterator[Problem]:
    path, data = file.path, files.read_bytes(file.path)
    findings = Document.parse(data)[1]
    if not findings.is_graph:
        message = "holds no graph record, so it is probably the wrong file"
        yield Problem(path, None, message, "Check MEMORY_FILE_PATH, or move the file away.")
        return
    for line in sorted({line for line, _ in findings.unreadable}):
        remedy = f"Mend or delete the line. The next write moves it to {file.rejected.name}."
        yield Problem(path, line, "cannot be read as a graph record", remedy)
    for line, value in scan(decode_joined(data)):
        texts = texts_in(value.text if isinstance(value, Damage) else value)
        for kind in dict.fromkeys(filter(None, map(secret_in, texts))):
            remedy = "Move it to a password manager and delete it from this line and any .bak file."
            yield Problem(path, line, f"holds a secret ({kind}), which is withheld", remedy)
        for kind in dict.fromkeys(filter(None, map(takeover_in, texts if flags else ()))):
            message = f"reads like an attempt to take over an assistant ({kind})"
            yield Problem(path, line, message, "Review the text, and delete or reword it.")


def _permissions(file: GraphFile) -> Iterator[Problem]:
    message = "is read-only, so nothing can be stored"
    if not file.folder_is_writable():
        remedy = "Make it writable. In a container, mount the folder rather than the file."
        yield Problem(file.path.parent, None, message, remedy)
    if file.path.exists() and not files.is_writable(file.path):
        yield Problem(file.path, None, message, "Make it writable.")


def _pending(file: GraphFile) -> Iterator[Problem]:
    pending = Pending.read(file.pending)
    if pending.entries or pending.unreadable:
        message = f"holds changes that cannot be written to {file.path.name}"
        remedy = (
            f"Keep this file. Make {file.path.name} a writable graph file, check the free disk "
            "space, and run doctor again."
        )
        yield Problem(file.pending, None, message, remedy)


def _rejected(file: GraphFile) -> Iterator[Problem]:
    if files.read_bytes(file.rejected).strip():
        remedy = f"Mend what you need and add it to {file.path.name}, then delete this file."
        yield Problem(file.rejected, None, "holds lines that could not be read", remedy)
