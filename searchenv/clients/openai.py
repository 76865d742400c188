"""The conventions of OpenAI-compatible APIs: where their routes are, and which key they may be sent."""

import os
from urllib.parse import urlsplit

KEY_VARIABLE = "OPENAI_API_KEY"


def is_openai(url: str) -> bool:
    parts = urlsplit(url)
    return (parts.scheme, parts.hostname) == ("https", "api.openai.com")


def key_variables(url: str, own: str) -> list[str]:
    """A corpus or config from elsewhere names its own URL, which must not be sent the user's OpenAI key."""
    return [own, KEY_VARIABLE] if is_openai(url) else [own]


def key_for(url: str, own: str) -> str | None:
    return next(filter(None, map(os.environ.get, key_variables(url, own))), None)


def api_path(path: str) -> str:
    """A bare host's routes are under `/v1`. Any other prefix is given whole."""
    return path.rstrip("/") or "/v1"
