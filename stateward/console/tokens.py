"""Tokens and cookies: JWTs under the signing key, so that a worker can make none."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any, Literal

import jwt

from stateward.client import keyring
from stateward.console.people import Person
from stateward.core.errors import StatewardError
from stateward.settings import Settings

# Each is good for its own purpose alone.
Purpose = Literal["stateward-token", "stateward-session", "stateward-sign-in"]


class NotSignedIn(StatewardError):
    """There is no token or session, or it is no good."""


def seal(settings: Settings, purpose: Purpose, claims: dict[str, Any], *, until: float) -> str:
    id, key = keyring.current(settings)
    return jwt.encode(claims | {"aud": purpose, "exp": int(until)}, key, "EdDSA", {"kid": id})


def unseal(settings: Settings, purpose: Purpose, text: str) -> dict[str, Any]:
    what = purpose.removeprefix("stateward-")
    try:
        key = keyring.trusted(settings).get(jwt.get_unverified_header(text).get("kid", ""))
        if key is None:
            raise NotSignedIn(f"this {what} was made for another console, or with a retired key")
        return jwt.decode(text, key, ["EdDSA"], audience=purpose, options={"require": ["exp"]})
    except jwt.ExpiredSignatureError:
        raise NotSignedIn(f"this {what} has expired") from None
    except (jwt.InvalidTokenError, UnicodeError):
        raise NotSignedIn(f"this is not a valid {what}; check that all of it was copied") from None


def issue(settings: Settings, person: Person, *, lasts: timedelta) -> str:
    """A token for the sign-in page, or for an `Authorization: Bearer` header."""
    claims = person.model_dump(exclude_defaults=True)
    return seal(settings, "stateward-token", claims, until=time.time() + lasts.total_seconds())


def sign_in_link(address: str, token: str) -> str:
    """Browsers send no fragment, so the token reaches no access log."""
    return f"{address}/sign-in#token={token}"
