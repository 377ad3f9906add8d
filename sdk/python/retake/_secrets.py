"""Recognises credentials in state that the program did not itself ask to have recorded."""

from __future__ import annotations

import re

_NAME = re.compile(
    r"(api|access|private|secret)[_-]?key|secret|passw|credential|authorization"
    r"|(token|jwt|dsn)$|(^|[_-])(auth|cookie)$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^\s/:@]*:[^\s/@]+@")


def is_credential_name(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.search(name))


def has_url_password(text: str) -> bool:
    return bool(_URL_WITH_PASSWORD.search(text))
