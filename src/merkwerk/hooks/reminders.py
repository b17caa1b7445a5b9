"""The line that reminds an assistant to save, and the prompts that call for it."""

import re

AFTER_COMPACTION = (
    "Merkwerk: this conversation was compacted. If the summary holds decisions or preferences "
    "that are not saved yet, save them with `remember`."
)
LASTING = "Merkwerk: if this prompt states something that should last, save it with `remember`."
NOW_AND_THEN = (
    "Merkwerk: if this conversation has settled anything that later ones need, "
    "save it with `remember`."
)
PROMPTS_BETWEEN = 25

_ENGLISH = (
    r"from now on|from (?:today|here) on|going forward|henceforth|in (?:the )?future,"
    r"|for future reference|for the record|(?:keep|bear) in mind|(?:don['’]t|do not) forget that"
    r"|(?:^|please )remember(?: that\b| this\b|:|,)|never again"
    r"|(?:we|i)(?:['’]ve| have| had)?(?: just| now| finally| all)? "
    r"(?:decided|agreed|settled on|switched (?:to|from))"
    r"|(?:we|i) (?:always|never|no longer|(?:\w+ly )?prefer)|i['’]d rather you"
    r"|(?:^|please |you should |you must )(?:always|never) (?!mind)\w+"
    r"|our (?:convention|policy|rule|standard) is"
)
_GERMAN = (
    r"ab (?:jetzt|sofort|heute)|von (?:jetzt|nun|heute) an|in zukunft|(?:zu)?künftig|fortan"
    r"|für die zukunft|merke? dir|vergiss nicht, dass|denke? d(?:a)?ran, dass|nie wieder"
    r"|(?:wir haben|haben wir|ich habe?|habe? ich)(?: \S+){0,6} "
    r"(?:entschieden|beschlossen|geeinigt|festgelegt|vereinbart)"
    r"|ich bevorzuge|wir bevorzugen|bitte (?:immer|nie|niemals)"
    r"|(?:wir (?:nutzen|verwenden|benutzen|schreiben)|ich (?:nutze|verwende|benutze|will|möchte)"
    r"|^(?:nutze|verwende|benutze|schreibe?|antworte|nimm))(?: \S+){0,3} "
    r"(?:immer(?! noch)|nie|niemals|grundsätzlich|nur noch)"
    r"|unsere (?:regel|konvention) (?:ist|lautet)"
)
_CUE = re.compile(rf"(?<!\w)(?:{_ENGLISH}|{_GERMAN})(?!\w)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def states_something_lasting(prompt: str) -> bool:
    """Questions, quotations and code state nothing."""
    prose = "\n".join(prompt.lower().split("```")[::2])
    lines = "\n".join(line for line in prose.splitlines() if not line.startswith(">"))
    sentences = (" ".join(part.split()).lstrip("-* ") for part in _SENTENCE_END.split(lines))
    return any(_CUE.search(sentence) for sentence in sentences if not sentence.endswith("?"))
