"""Secrets that their own shape gives away."""

from collections.abc import Iterator

from merkwerk.guard.patterns import Span, compiled, follows
from merkwerk.guard.values import is_name, is_placeholder

# A prefix must start a word. In pasted JSON it may follow a written-out line break.
_START = r"(?a)(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_ALNUM, _URLSAFE, _BASE64 = "[A-Za-z0-9]", r"[\w-]", "[A-Za-z0-9+/=]"

# The kind, its prefixes, and what follows. To stay linear, an unbounded run either ends the
# pattern or cannot hold the prefix again.
_TOKENS = (
    ("Merkwerk token", "mwk_", _ALNUM + "{24,}"),
    ("AI provider key", "sk- SK- Sk- sK-", _URLSAFE + "{16,}"),
    ("AI provider key", "gsk_ xai- pplx- r8_ nvapi- csk- tvly- pcsk_ lsv2_", _URLSAFE + "{28,}"),
    ("Hugging Face token", "hf_", _ALNUM + "{20,}"),
    ("GitHub token", "ghp_ gho_ ghr_ ghs_ ghu_ github_pat_", r"\w{16,}"),
    ("GitLab token", "glpat- gldt- glrt- glptt- glcbt- gloas-", r"[\w-]{16,}(?:\.[\w-]+)*"),
    ("Atlassian token", "ATATT ATCTT ATBB", r"[\w=-]{28,}"),
    ("npm token", "npm_", _ALNUM + "{20,}"),
    ("PyPI token", "pypi-", _URLSAFE + "{32,}"),
    ("package registry token", "rubygems_ dckr_pat_ dckr_oat_ AKCp", _URLSAFE + "{24,}"),
    ("Stripe key", "sk_live_ rk_live_ sk_test_ rk_test_ whsec_", _ALNUM + "{16,}"),
    ("payment token", "sq0atp- sq0csp- shpat_ shpss_ shpca_ shppa_", _URLSAFE + "{22,}"),
    ("Google API key", "AIza", _URLSAFE + "{16,}"),
    ("Google OAuth secret", "GOCSPX- ya29. 1//0", r"[\w.-]{24,}"),
    ("AWS access key id", "AKIA ASIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("Azure key", "AccountKey= SharedAccessKey=", _BASE64 + "{32,}"),
    ("cloud token", "dop_v1_ doo_v1_ dor_v1_ dapi sbp_", "[a-f0-9]{32,}"),
    ("cloud token", "hvs. hvb. dp.pt. tskey- sb_secret_ nfp_ fo1_ glsa_ glc_", r"[\w-]{24,}"),
    ("service token", "lin_api_ ntn_ figd_ sntrys_ sntryu_ PMAK- xkeysib-", _URLSAFE + "{32,}"),
    ("service token", "pul- ops_eyJ pscale_tkn_ pscale_pw_ rnd_ NRAK-", _URLSAFE + "{27,}"),
    ("service token", "SK", "[a-f0-9]{32}(?![A-Za-z0-9])"),
    ("SendGrid key", "SG.", r"[\w-]{16,32}\.[\w-]{16,}"),
    ("Slack token", "xoxb- xoxa- xoxp- xoxr- xoxs- xoxc- xoxe- xapp-", "[A-Za-z0-9-]{10,}"),
    ("Slack webhook", "hooks.slack.com/services/", r"\w{1,20}/\w{1,20}/\w{16,}"),
    ("Discord webhook", "api/webhooks/", r"\d{15,22}/[\w-]{30,}"),
    ("private key", "AGE-SECRET-KEY-1", "[A-Z0-9]{40,}"),
)
_PREFIXES = "|".join(p.replace(".", r"\.") for _, prefixes, _ in _TOKENS for p in prefixes.split())
# The kind, a text that must be present, and a pattern whose group is the secret.
_OTHERS = (
    ("JWT", "eyJ", r"(?a)(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*)"),
    ("Telegram bot token", ":A", r"(?a)(?<!\d)(\d{8,10}:A[\w-]{32,})"),
    ("Discord bot token", ".", r"(?a)(?<![\w-])([MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,})"),
)
_GENERATED = r"eyJ|\d(?a:[\w:-]){5}"
# The owner's token and OAuth refresh tokens have no prefix, but no common digest is this long.
_OWN = r"(?a)(?<![A-Za-z0-9])(?:[0-9a-f]{32}\.)?[0-9a-f]{48}(?![A-Za-z0-9]|\.[a-z]{1,4}\b)"
_DIGEST = r"(?:sha-?\d*|tiger|hash|digest|checksum|commit|prüfsumme)\W{1,3}(?:is |ist )?|\w/"
_KEY_HEADER = r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_KEY_GAP = r"(?:[\s>\"',]|\\[nr])"
_KEY_BODY = (
    rf"(?:{_KEY_GAP}*+(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,200}}+){{0,5}}"
    rf"{_KEY_GAP}*+{_BASE64}{{16,}}+(?:{_KEY_GAP}++{_BASE64}{{16,}}+)*+"
    rf"(?:{_KEY_GAP}++{_BASE64}{{1,15}}+(?=[\r\n]|\Z))?"
)
_KEY_PASTED = rf"\s*+\Z|\r?\n(?!x{{5}}){_BASE64}++(?:\r?\n|\Z)"
_KEY_THROUGH_END = r"(?s)(?:(?!----).)*+-{4,5} ?END [A-Z0-9 ]{1,50}-{4,5}"


def tokens(text: str) -> Iterator[Span]:
    for kind, prefixes, rest in _TOKENS if compiled(_PREFIXES).search(text) else ():
        for prefix in prefixes.split():
            if prefix in text:
                pattern = _START + prefix.replace(".", r"\.") + f"({rest})"
                for found in compiled(pattern).finditer(text):
                    if not _is_harmless(prefix, found[1]):
                        yield Span(*found.span(), kind, prefix)
    if not compiled(_GENERATED).search(text):
        return
    for kind, cue, pattern in _OTHERS:
        if cue in text:
            for found in compiled(pattern).finditer(text):
                if not is_placeholder(found[1][:60]) and not is_name(found[1]):
                    yield Span(*found.span(1), kind, "")
    for found in compiled(_OWN).finditer(text):
        if len(set(found[0])) > 8 and not follows(_DIGEST, text, found.start()):
            yield Span(*found.span(), "Merkwerk token", "")


def _is_harmless(prefix: str, rest: str) -> bool:
    # Slack's tokens are groups of digits, which would pass for a name.
    numbered = prefix.startswith(("xox", "xapp")) and rest[0].isdigit()
    return is_placeholder(rest) or (not numbered and is_name(rest))


def private_keys(text: str) -> Iterator[Span]:
    for header in compiled(_KEY_HEADER).finditer(text):
        start, end = header.span()
        body = compiled(_KEY_BODY).match(text, end)
        if body and is_placeholder(body[0][:40]):
            continue
        # A header on a line of its own starts a paste. One within a sentence is a mention.
        starts_line = not start or text[start - 1] == "\n"
        if found := body or (starts_line and compiled(_KEY_PASTED).match(text, end)):
            whole = compiled(_KEY_THROUGH_END).match(text, end)
            yield Span(start, (whole or found).end(), "private key", "BEGIN PRIVATE KEY")
