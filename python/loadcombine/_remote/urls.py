"""The text of URLs."""

import re

_PASSWORD = re.compile(r"(?<=://)[^/?\s]*@")
_WEB_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")


def is_url(source: object) -> bool:
    """cli/urls.cc has the same rule."""
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+.:-]+://", source) is not None


def without_secrets(text: str) -> str:
    """Drops the password of each URL in a text, and the query of each web address."""
    return _WEB_QUERY.sub(r"\1", _PASSWORD.sub("", text))
