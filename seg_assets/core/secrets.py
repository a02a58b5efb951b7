"""The one place that keeps secrets out of text.

A secret is what `remember` was told, what the environment holds under a secret's name, and what
stands where a URL or a connection string has its password.
"""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache
from html import escape
from urllib.parse import unquote

# All but the example that messages give.
_URL_PASSWORD = re.compile(r"(?<=://)(?!user:password@host/[^\s@]*(?!\S))([^\s:/@]*):(\S*)@")
_OPTION_PASSWORD = re.compile(r"\b(password|pwd)=[^\s&;'\"]+", re.IGNORECASE)
# Narrow, since names such as PWD, SORT_KEY and TOKEN_URL hold words that messages need.
_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|_pass|_pwd|secret|token|(api|access|secret|private)_?key)$",
    re.IGNORECASE,
)
_SECRET_SETTING = re.compile(
    r"key(?!word)|token|secret|pass|pwd|signature|cookie|credential|auth(?!or(?!iz))", re.IGNORECASE
)
_SHORT = 6

_told: set[str] = set()
_hidden: dict[str, str] = {}
"""For each text to hide, a part that all its spellings share, which is quick to look for."""


def remember(secret: str) -> None:
    """Have `redact` hide this value from now on, however its signs are escaped, and as Base64."""
    if not secret or secret in _told:
        return
    encoded = b64encode(secret.encode(errors="replace")).decode()
    for text in (secret, encoded.rstrip("=")) if len(secret) >= _SHORT else (secret,):
        _hidden[text] = max(re.split(r"[^A-Za-z0-9]", text), key=len)
    _told.add(secret)


def remember_named(values: Mapping[str, object]) -> None:
    """Of parameters or variables: those named as secrets are, and the passwords in URLs."""
    for name, value in values.items():
        for secret in _secrets_in(name, value) if isinstance(value, str) else ():
            remember(secret)


def is_secret(setting: str) -> bool:
    """Going by the name of a header, a parameter or an account's setting."""
    return bool(_SECRET_SETTING.search(setting))


def known() -> frozenset[str]:
    """What a worker process has to remember too."""
    return frozenset(_told)


def redact(text: str) -> str:
    # AWS's clients and users' functions read the environment without telling us.
    remember_named(os.environ.copy())
    text = _URL_PASSWORD.sub(r"\1:***@", text)
    suspects = [secret for secret, part in _hidden.copy().items() if part in text]
    for secret in sorted(suspects, key=len, reverse=True):
        text = _spellings(secret).sub("***", text)
    return _OPTION_PASSWORD.sub(r"\1=***", text)


@lru_cache(4096)
def _secrets_in(name: str, value: str) -> tuple[str, ...]:
    found = [unquote(match[2]) for match in _URL_PASSWORD.finditer(value)]
    found += [value.strip()] * bool(_SECRET_NAME.search(name))
    return tuple(secret for secret in found if len(secret) >= _SHORT)


@lru_cache(1024)
def _spellings(secret: str) -> re.Pattern[str]:
    # Inside a longer word, a short password such as "a" is not the password.
    edge = r"\b" if len(secret) < _SHORT and secret.isalnum() else ""
    return re.compile(edge + "".join(map(_any_spelling, secret)) + edge)


def _any_spelling(sign: str) -> str:
    """As a URL, JSON, Python, SQL or XML has it. Each escapes another set of signs."""
    if sign.isascii() and sign.isalnum():
        return sign
    code, octets = ord(sign), sign.encode(errors="replace")
    units = sign.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    slashes = r"\\{1,4}"  # more than one, where a message quotes a message
    escaped = (
        "".join(f"%(?:25)?{octet:02x}" for octet in octets),
        "".join(f"{slashes}x{octet:02x}" for octet in octets),
        "".join(f"{slashes}u{unit}" for unit in units),
        f"{slashes}(?:x{code:02x}|U{code:08x})",
        f"&#(?:0*{code}|x0*{code:x});",
    )
    special = {
        " ": r"\+|%2B",
        "'": "''|&apos;",
        "\\": slashes,
        "\n": f"{slashes}n",
        "\r": f"{slashes}r",
        "\t": f"{slashes}t",
    }
    own = special.get(sign, re.escape(escape(sign)))
    plain = "" if sign == "\\" else rf"|\\{{0,3}}{re.escape(sign)}"
    return f"(?:(?i:{'|'.join(escaped)})|{own}{plain})"
