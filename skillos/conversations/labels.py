"""Secrets that look like any other text, and are known only by their label or their place.

The surer the label, the less the value has to look like a secret. After `password=` any literal is one. After
`api_key=` it must not be plain words. After `key=` it must be long and random, as `SHOP-4821` is not.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

Span = tuple[int, int]

NEAR_CHARS = 60

# Names, in snake case, from the surest to those that only look like a secret's.
_PASSWORD = re.compile(
    r"(pass_?(word|wd|phrase|code|wort)|(^|_)(pwd|pw|psk)|contraseña|senha|пароль|密码|パスワード"
    r"|(db|sql|pg|redis|mongo|smtp|mail|ftp|ssh|admin|root|user|auth|proxy|store|key)_?pass)"
    r"(_?(\d|prod|dev|test|new|old|plain|confirm(ation)?))?$"
)
_KEY = re.compile(
    r"(secret|token|(^|_)(pass|pat|credentials?)"
    r"|(api|access|account|secret|private|master|signing|encryption|license|auth|app)_?key(_base)?)$"
)
_PERHAPS = re.compile(r"(^|_)(key|appid|auth|sig|signature|cookie|session|sid)$|sess(ion)?id$")
_PLAIN = re.compile(
    r"(^|_)(sort|cache|primary|foreign|partition|idempotency|public|object|s3|issue|row|page|next|continuation"
    r"|sync|pad|eos|bos|boarding)_(key|token|pass)$"
)

# Ways to label a value: `name=value`, `name: NAME value: VALUE`, `name is value`, `<name>value</name>`.
_NAME = r"(?<![\w.-])(?P<name>(?:(?:api|access|secret|private|license) (?=key))?[\w.-]{2,80}+)"
_ASSIGNED = re.compile(
    _NAME + r"""[ "'`*\]]{0,20}+(?:: ?str(?:ing)? )?(?P<sign>=>|:=|[:=\uff1a](?![=:]|//))[ \t]*+(?:\*\* )?""",
    re.IGNORECASE,
)
_NAMED = re.compile(
    r"""\b(?:name|key)[ "']{0,3}[:=][ "']{0,3}(?P<name>[\w.-]{2,80}+)"""
    r"""[\s"',]{1,40}value[ "']{0,3}(?P<sign>[:=]) *""",
    re.IGNORECASE,
)
_SAID = re.compile(
    _NAME
    + r"(?=(?P<gap>(?:(?: (?:for|of|on|to)(?: [^\s:]{1,40}){1,3}?)? (?:is now|is|was|to|-):?)?[ \t]++))",
    re.IGNORECASE,
)
_TAGGED = re.compile(r"<(?P<name>[\w:.-]{2,80})>(?P<value>[^<\n]{1,500})</(?P=name)>")

# Words that speak of a password or a key, and what may be one nearby.
_MENTION = re.compile(
    r"(?i)passw|passphrase|(?<!by)(?<!com)(?<!sur)(?<=[a-z-])pass\b|de passe|contraseña|credentials|\bcreds\b"
    r"|\b(?:log|sign) ?in (?:with|as|is)|sudo -S|SecureString|\bnet use|smbclient"
)
_CANDIDATE = re.compile(r"(?<![\w!@#$^&*./\\-])[A-Za-z\d][A-Za-z\d!@#$^&*]{6,63}+(?![\w/(=-]|\.\w)")
_SET_APART = re.compile(r"""["':|/%\n] ?\Z""")
_KEY_NEARBY = re.compile(
    r"""(?i)(?<![a-z])(?:key|token|secret|login)[a-z \n:|?,"')]{1,30}?(?<=[\s"'])(?P<value>[\w+/=-]{24,})"""
)

# Where a value ends. A bare one runs to a blank, or to the next `&name=` of a query.
_QUOTED = re.compile(r""" ?(["'`])(?P<value>(?:(?!\1)[^\n]){0,500}?) ?\1""")
_BARE = re.compile(r"""(?P<value>(?:(?![&;,][\w ]{1,30}=|</)[^\s"'`]){1,500})""")
_LINE_END = re.compile(r"""[ \t]*(?:$|["'#])""", re.MULTILINE)

# Addresses, commands and calls that take a secret with no name.
_WORD = r"""(?P<value>"[^"\n]{1,200}"|'[^'\n]{1,200}'|[^\s"'`-][^\s"'`]{0,200})"""
_OPTIONS = r"\b[^\n|;&]{0,200}?"
_PASSWORD_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s/:@"']{0,100}:(?P<value>[^\s/"']{1,200})@[\w\[]""",
        rf"\b(?:mysql\w*|mariadb|7z){_OPTIONS} -p{_WORD}",
        rf"\b(?:sshpass|(?:docker|podman|az|oc|registry) login|mongo\w*){_OPTIONS} -p ?{_WORD}",
        rf"\b(?:sqlcmd|zip|unzip|bcp){_OPTIONS} -P ?{_WORD}",
        rf"\bssh-keygen{_OPTIONS} -[NP] {_WORD}",
        rf"\b(?:add_user|change_password) \w{{1,100}} {_WORD}",
        r"""(?:\bsqlplus |_AUTH=)\w{1,100}/(?P<value>[^\s"']{1,200})""",
        rf"\bredis-cli{_OPTIONS} -a {_WORD}",
        rf"\bldap[a-z]+{_OPTIONS} -w {_WORD}",
        rf"""\bcurl{_OPTIONS} (?:-u|--user)[ ="']{{0,3}}[^\s:]{{1,100}}:{_WORD}""",
        rf"(?i:identified (?:with \w+ )?by) +(?=['\"]){_WORD}",
        rf"""(?:auth ?= ?|Auth|\.login)\( ?["'][^"'\n]{{1,100}}["'], +(?=['"]){_WORD}""",
    )
]
_KEY_PLACES = [
    re.compile(
        r"(?i)\b(?:bearer|authorization[ \"':=]{1,6}(?:basic|token|bot|apikey)) +(?P<value>[\w+/=.~-]{8,})"
    ),
    re.compile(r"(?<![\w-])(?P<value>(?:sk-|hf_)[\w-]{20,}|A[KS]IA[0-9A-Z]{16}\b)"),
    re.compile(r"://(?P<value>[\w=-]{20,200})@"),
    re.compile(r"PRIVATE KEY-----(?P<value>(?:\s+[\w+/=]{40,})+)"),
]

# Values that only stand for a secret: `${NAME}`, `<your key>`, `***`, a type, a variable, a call, a path.
_PLACEHOLDER = re.compile(
    r"(?i)\$[{(]|(?-i:\$[A-Z_][A-Z_\d]*$|\$[a-z_]+$)|\$\d$|\{\{|\{[\w.]*\}|<.*>$|%\w+%$|%\(?\w*\)?s$|\[REDACTED"
    r"|([*.•…]+|xxx+)$|your[_ -]|.*\.\.\.$|\W{1,2}$"
)
_CODE = re.compile(
    r"(?i)(none|null|nil|true|false|yes|no|undefined|str|string|int|bool(ean)?|any|text|required|optional|await"
    r"|new|[a-z_]*(pass(word)?|pwd|secret(str)?))$|[a-z_][\w.]*[(\[][a-z_\d(\[\])]*$|[a-z_]+(\.[a-z_]+)+$"
    r"|[a-z_]+(\.[a-z_]+)*[(<]"
)
_PATH = re.compile(r"(~|\.{0,2})(/[a-z_.][\w.-]*)+/?$|/(Users|tmp|home)\b|[A-Z]:\\|\w+://|arn:")
_UNLIKE_A_WORD = re.compile(r"[A-Za-z][\d@#$%^&!].|[A-Za-z]\d|\d[A-Za-z]{2}|\d{5}|[a-z]{2}[A-Z]")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+)*+\d{0,8}|v\d|\w")


def labelled_secrets(text: str) -> Iterator[Span]:
    """`text` has blanks in place of JSON's escapes."""
    for match in (*_ASSIGNED.finditer(text), *_NAMED.finditer(text)):
        yield from _assigned(text, match)
    for match in _SAID.finditer(text):
        yield from _said(text, match)
    for match in _MENTION.finditer(text):
        yield from _nearby(text, match)
    yield from (match.span("value") for match in _KEY_NEARBY.finditer(text) if _is_random(match["value"]))
    for match in _TAGGED.finditer(text):
        test = _test_for(match["name"])
        if test and test(match["value"]):
            yield match.span("value")
    yield from _in_places(text)


def _in_places(text: str) -> Iterator[Span]:
    for places, test in ((_PASSWORD_PLACES, _is_literal), (_KEY_PLACES, _is_key)):
        for match in (match for place in places for match in place.finditer(text)):
            quoted = _QUOTED.match(text, match.start("value"))
            start, end = (quoted or match).span("value")
            if test(text[start:end]):
                yield start, end


def _assigned(text: str, match: re.Match[str]) -> Iterator[Span]:
    """As in `DB_PASS=x` or `"password": "x"`."""
    test = _test_for(match["name"])
    if not test:
        return
    start, end, quoted = _value(text, match.end())
    value = text[start:end]
    if not quoted and (_CODE.match(value) or _PATH.match(value)):
        return
    # A plain word after a colon may be the start of a sentence.
    is_whole = quoted or match["sign"] == "=" or _LINE_END.match(text, end)
    is_message = " " in value and "password" in value.lower()
    if test(value) and (is_whole or _is_unlike_a_word(value)) and not is_message:
        yield start, end


def _said(text: str, match: re.Match[str]) -> Iterator[Span]:
    """As in `--password x` or "my password is x"."""
    test = _test_for(match["name"])
    if not test:
        return
    start, end, quoted = _value(text, match.end("gap"))
    value = text[start:end]
    if value.startswith(("-", "(", "=")) or _CODE.match(value) or _PATH.match(value):
        return
    is_literal = match["name"].startswith("--") or (quoted and value.isalnum() and text[start - 1] != "`")
    if test(value) and (is_literal or _is_unlike_a_word(value)):
        yield start, end


def _nearby(text: str, mention: re.Match[str]) -> Iterator[Span]:
    """Spellings have no end, so on a line that speaks of a password, whatever looks like one is taken."""
    start = max(0, mention.start() - NEAR_CHARS)
    start = max(start, text.rfind("\n", start, mention.start()) + 1)
    for match in _CANDIDATE.finditer(text, start, mention.end() + 3 * NEAR_CHARS):
        gap = text[mention.end() : match.start()]
        if len(gap) > NEAR_CHARS or "\n" in re.sub(r"^\w*:\s*", "", gap):  # a prompt's answer is below it
            return
        set_apart = _SET_APART.search(text[max(0, match.start() - 3) : match.start()])
        if _looks_like_a_password(match[0], bool(set_apart)):
            yield match.span()


def _looks_like_a_password(word: str, set_apart: bool) -> bool:
    """Letters alone may be a name such as PostgreSQL, so they count only in quotes or after a sign."""
    if not re.search("[a-z]", word) or re.fullmatch(r"[a-f\d]+", word) or _MENTION.search(word):
        return False
    return bool(re.search(r"\d.*\d|\d.*\W|\W.*\d", word) or (set_apart and re.search("[a-z][A-Z]", word)))


def _value(text: str, start: int) -> tuple[int, int, bool]:
    """Where the value at `start` begins and ends, and whether it is in quotes."""
    if quoted := _QUOTED.match(text, start):
        return *quoted.span("value"), True
    bare = _BARE.match(text, start)
    return start, start + len(bare[0].rstrip(".,;:)]}\\")) if bare else start, False


@lru_cache(maxsize=4096)
def _test_for(name: str) -> Callable[[str], bool] | None:
    """What a value under this name must be like to be a secret. None for an ordinary name."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if _PLAIN.search(words) or name in ("PWD", "OLDPWD") or name.endswith("."):
        return None
    if _PASSWORD.search(words) or re.search(r"[A-Z]_PASS$", name):
        return _is_literal
    if _KEY.search(words):
        return _is_key
    return _is_random if _PERHAPS.search(words) else None


def _is_literal(value: str) -> bool:
    return bool(value.strip()) and not _PLACEHOLDER.match(value)


def _is_key(value: str) -> bool:
    has_digit = len(value) >= 8 and re.search(r"\d", value) and re.search("[A-Za-z]", value)
    return _is_literal(value) and bool((has_digit and " " not in value) or _is_random(value))


def _is_random(value: str) -> bool:
    runs = re.findall(r"[A-Za-z\d]+", value)
    return _is_literal(value) and sum(len(run) for run in runs if not _WORDS.fullmatch(run)) >= 14


def _is_unlike_a_word(value: str) -> bool:
    return len(value) >= 5 and " " not in value and bool(_UNLIKE_A_WORD.search(value))
