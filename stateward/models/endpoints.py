"""Where `provider:name` is served, from the variables that each provider's SDK reads."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from stateward.core.errors import InvalidInput
from stateward.core.messages import PROVIDERS, Model

# The default base URL, and the path that the SDK adds to any base URL.
_URLS = {
    "openai": ("https://api.openai.com/v1", "/chat/completions"),
    "anthropic": ("https://api.anthropic.com", "/v1/messages"),
}


class BadKey(InvalidInput):
    """A key is missing, or cannot be sent."""


@dataclass(frozen=True)
class Endpoint:
    protocol: str
    name: str
    host: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def redact(self, text: str) -> str:
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            # A placeholder key such as "x" must not eat letters out of words.
            edge = "" if len(secret) >= 8 else r"\b"
            text = re.sub(edge + re.escape(secret) + edge, "[redacted]", text)
        return re.sub(r"(?<=://)[^\s/@]+@|\bsk-[\w*-]{8,}", "[redacted]", text)


def check_credentials(model: str | Model) -> None:
    """Raise `InvalidInput` if the model's name, key or base URL is unusable. Sends nothing."""
    if isinstance(model, str):
        resolve(model)


def resolve(model: str) -> Endpoint:
    protocol, _, name = model.partition(":")
    if protocol not in PROVIDERS or not name.strip():
        raise InvalidInput(f"The model {model!r} must be openai:NAME or anthropic:NAME.")
    prefix = protocol.upper()
    default, path = _URLS[protocol]
    base = _base_url(f"{prefix}_BASE_URL", default)

    key = _setting(f"{prefix}_API_KEY")
    if protocol == "anthropic":
        # The SDK sends the key as a bearer token; proxies and older hosts read x-api-key.
        headers = {"anthropic-version": "2023-06-01", "x-api-key": key}
        key = key or _setting("ANTHROPIC_AUTH_TOKEN")
    else:
        headers = {
            "openai-organization": _setting("OPENAI_ORG_ID"),
            "openai-project": _setting("OPENAI_PROJECT_ID"),
        }
    headers["authorization"] = key and f"Bearer {key}"
    custom = _custom_headers(f"{prefix}_CUSTOM_HEADERS")
    headers |= custom
    signed = headers["authorization"] or headers.get("x-api-key")
    if not signed and base.hostname == urlsplit(default).hostname:
        raise BadKey(f"{prefix}_API_KEY is not set, and the model {model} needs it.")

    secrets = [key, base.query, *custom.values(), *(v.split()[-1] for v in custom.values() if v)]
    # Userinfo moves to its header here, because httpx logs the URLs that it is given.
    userinfo, _, host = base.netloc.rpartition("@")
    if userinfo:
        user, password = unquote(base.username or ""), unquote(base.password or "")
        basic = b64encode(f"{user}:{password}".encode(errors="replace")).decode()
        headers["authorization"] = f"Basic {basic}"
        secrets += [userinfo, password or user, basic]
    url = base._replace(netloc=host, path=base.path.rstrip("/") + path, fragment="").geturl()
    headers = {header: value for header, value in headers.items() if value}
    return Endpoint(protocol, name.strip(), host, url, headers, tuple(secrets))


def _base_url(variable: str, default: str) -> SplitResult:
    text = os.environ.get(variable, "").strip() or default
    try:
        url = urlsplit(text)
        reachable = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if reachable and text.isprintable() and " " not in text:
            return url
    except ValueError:
        pass
    # The value is not quoted: it may hold a password, or be a key set in the wrong variable.
    raise InvalidInput(f"{variable} is not an http or https URL such as {default}.")


def _setting(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise BadKey(f"{variable} holds a line break or a character that is not ASCII.")
    return value


def _custom_headers(variable: str) -> dict[str, str]:
    lines = (line.partition(":") for line in os.environ.get(variable, "").split("\n"))
    headers = {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
    if not all(re.fullmatch(r"[\w.-]+:[ -~]*", f"{n}:{v}", re.A) for n, v in headers.items()):
        raise InvalidInput(f"{variable} must be lines of 'Name: value', in ASCII.")
    return headers
