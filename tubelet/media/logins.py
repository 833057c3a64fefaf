"""Keeps cameras' passwords out of messages, also where an address was mistyped or misplaced."""

import re

WITH_SCHEME = re.compile(r"(?i)\b(rtsps?|rtmps?|https?):/\S*[@?=][^\s']*")
# USER:PASSWORD@HOST, but not C:\me@work; or a secret in a query, or in a path as some cameras want it.
WITHOUT_SCHEME = re.compile(r":(?!\\).*@|\?.*=|(?:pass(?:word|wd)?|pwd|token)=", re.IGNORECASE)


def may_hold_login(name: str) -> bool:
    return bool(WITHOUT_SCHEME.search(name) or re.match(r"(?i)[a-z]{2,}:/", name))


def without_logins(message: str) -> str:
    words = WITH_SCHEME.sub(r"\1://...", message).split(" ")
    return " ".join("..." if WITHOUT_SCHEME.search(word) else word for word in words)
