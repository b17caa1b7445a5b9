"""English and German: Snowball's stemmers, and the words that say nothing of a question's aim."""

import sys
from collections.abc import Callable

# PyStemmer is compiled and has no wheel for the newest Python.
if sys.version_info < (3, 15):
    import Stemmer

    VERSION: str = Stemmer.version()

    def stemmer(language: str) -> Callable[[str], str]:
        stem: Callable[[str], str] = Stemmer.Stemmer(language, 0).stemWord
        return stem

else:
    from importlib.metadata import version

    import snowballstemmer

    VERSION = version("snowballstemmer")

    def stemmer(language: str) -> Callable[[str], str]:
        # Such a stemmer keeps the word that it works on, so threads cannot share one.
        return lambda word: snowballstemmer.stemmer(language).stemWord(word)


ENGLISH = frozenset(
    """
    a about after again all also am an and any anything are as at be because been before being
    both but by can could d did didn do does doesn doing don during each for from had has have
    having he her here hers herself him himself his how i if in into is isn it its itself just ll
    m me mine my myself of on or our ours please re s shall she should so some something such t
    than that the their theirs them themselves then there these they this those to too us ve very
    was wasn we were what when where whether which while who whom whose why will with would you
    your yours
    """.split()
)

GERMAN = frozenset(
    """
    aber alle als also am an auch auf aus bei beim bin bis bist bitte da damit dann darf das dass
    dein deine dem den denn der des dich die dies diese diesem diesen dieser dieses dir doch du
    eigentlich ein eine einem einen einer eines er es etwas euch für fuer gibt hab habe haben hast
    hat hatte hatten ich ihm ihn ihnen ihr ihre ihrem ihren ihrer ihres im in ins ist kann kannst
    können mal man mein meine meinem meinen meiner meines mich mir mit muss müssen nach noch ob
    oder schon sehr sein seine seinem seinen seiner seines sich sie sind so soll sollen sollte über
    um und uns unser unsere unserem unseren unserer vom von war waren wann warum was welche welchem
    welchen welcher welches wem wen wenn wer werde werden weshalb wessen wie wieso will wir wird wo
    wofür woher wohin womit woran worauf worum wovon wovor wozu wurde wurden zu zum zur
    """.split()
)

FIRST_PERSON = frozenset(
    "i me my mine myself ich mich mir mein meine meinem meinen meiner meines".split()
)

# With these one asks for what is known, whatever the topic.
ASKING = frozenset(
    """
    describe everything know known remember tell
    alles beschreib beschreibe erinnerst erzähl erzähle kennst sag selbst weisst weißt
    """.split()
)
