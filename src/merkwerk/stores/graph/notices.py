"""What a reply says about the graph file after it was read."""

from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.edits import ENTITY, OBSERVATION, RELATION
from merkwerk.stores.graph.file import GraphFile
from merkwerk.text import counted, listed

_LARGE_LOSS = 10


def describe_unreadable(file: GraphFile, lines: list[int]) -> str:
    return (
        f"{file.path.name}: could not read line {listed([str(n) for n in lines])}. "
        f"The rest was read. A write moves such lines to {file.rejected.name}."
    )


def describe_loss(file: GraphFile, editor: Editor, emptied: bool) -> str | None:
    lost = [edit.kind for edit in editor.edits if edit.after is None]
    if not lost or (len(lost) < _LARGE_LOSS and not emptied):
        return None
    counts = ", ".join(counted(lost.count(k), k) for k in (ENTITY, OBSERVATION, RELATION))
    return (
        f"An outside edit of {file.path.name} removed {counts}. Tell the user. "
        f"If it was a mistake, undo change {editor.change.id}."
    )
