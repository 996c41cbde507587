"""Text as words: for the index, for queries, and for telling that two texts say the same."""

from __future__ import annotations

import re
import unicodedata

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_QUERY_WORDS = 64
# A scope is often too small for rarity alone to show that these say nothing.
_COMMON = re.compile(
    "an?|about|and|any|are|as|at|be|by|can|did|do|does|for|from|ha[sd]|have|he|her|his|how|i[fnst]?"
    "|its|me|my|o[fnr]|our|s|she|should|t|that|the|their|them|there|they|this|to|was|we|were|what"
    "|when|where|which|who|why|will|with|you|your"
)


def plain(text: str) -> str:
    """Without differences of case, spacing or a final full stop. Signs and digits are kept."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).removesuffix(".")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def query_words(query: str) -> list[str]:
    distinct = list(dict.fromkeys(words(query)))
    return ([word for word in distinct if not _COMMON.fullmatch(word)] or distinct)[:_QUERY_WORDS]


def searchable(body: dict[str, str]) -> str:
    return f"{body['topic']}: {body['text']}" if body["topic"] else body["text"]
