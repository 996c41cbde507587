"""A response's bytes as a `Reply`, whether they are one JSON document or a stream of events.

There is no I/O here, and no judging: a refusal or a reply that hit its limit is read like any
other. The content type is ignored, since proxies mislabel both forms.
"""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from stateward.core.messages import ModelFault, Reply, Usage
from stateward.models.faults import classify, describe, is_error
from stateward.models.values import is_half_written, load, scrub

MAX_RESPONSE_BYTES = 16 * 2**20


class Parser(Protocol):
    """Builds one protocol's reply. `whole` and `event` return the text that they add."""

    usage: Usage
    done: bool  # the stream's last event has come
    finish_reason: str | None

    def whole(self, body: Any) -> str: ...
    def event(self, event: Any) -> str: ...
    def reply(self) -> Reply: ...


class ResponseReader:
    def __init__(
        self, parser: Parser, status: int, on_text: Callable[[str], None] | None = None
    ) -> None:
        self._parser = parser
        self._status = status
        self._on_text = on_text
        # Not str.splitlines or httpx's lines: those also break at U+2028, which JSON may hold.
        utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._size = 0
        self._streamed = False
        self._document: list[str] = []
        self._line: list[str] = []
        self._data: list[str] = []
        self._is_error_event = False
        self._half_pair = ""

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_RESPONSE_BYTES:
            limit = f"The response is larger than {MAX_RESPONSE_BYTES >> 20} MB."
            raise ModelFault("malformed", limit, retryable=False)
        self._take(self._decoder.decode(chunk))

    def finish(self) -> Reply:
        """The reply, once the last byte has been fed."""
        self._take(self._decoder.decode(b"", final=True) + "\n\n")
        if not self._streamed:
            self._read_document("".join(self._document).strip())
        elif not (self._parser.done or self._parser.finish_reason):
            raise ModelFault("cut_off", "The stream ended before the reply did.", retryable=True)
        with _expected_shape():
            return self._parser.reply()

    def _take(self, text: str) -> None:
        if not self._streamed:
            self._document.append(text)
        *ends, rest = text.split("\n")
        for end in ends:
            line = "".join([*self._line, end])
            self._line.clear()
            if line.startswith("data:"):
                self._data.append(line[5:])
            elif line.startswith("event:"):
                self._is_error_event = line[6:].strip() == "error"
            elif not line:
                if (data := "\n".join(self._data).strip()) and not self._parser.done:
                    self._read_event(data)
                self._data.clear()
                self._is_error_event = False
        self._line.append(rest)

    def _read_event(self, data: str) -> None:
        self._streamed = True
        failed = self._is_error_event or self._status >= 300
        if data == "[DONE]" and not failed:
            self._parser.done = True
        else:
            self._read(data, self._parser.event, failed=failed)

    def _read_document(self, text: str) -> None:
        if not text and self._status < 300:
            raise ModelFault("empty", "The provider's response has no body.", retryable=True)
        self._read(text, self._parser.whole, failed=self._status >= 300)

    def _read(self, text: str, parse: Callable[[Any], str], *, failed: bool) -> None:
        try:
            body = load(text)
        except ValueError:
            if failed:
                raise classify(self._status, text, streamed=self._streamed) from None
            if is_half_written(text):
                raise ModelFault("cut_off", "The response ended midway.", retryable=True) from None
            problem = f"The response is not JSON: {describe(text)}"
            raise ModelFault("malformed", problem, retryable=True) from None
        if failed or is_error(body):
            with suppress(ModelFault), _expected_shape():
                parse(body)  # for the usage that an error may carry
            raise classify(self._status, body, streamed=self._streamed)
        with _expected_shape(text):
            added = parse(body)
        self._emit(added)

    def _emit(self, text: str) -> None:
        if self._on_text is None:
            return
        # An emoji's two halves can come in two events.
        text, self._half_pair = self._half_pair + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_pair = text[:-1], text[-1]
        if text:
            self._on_text(scrub(text))


@contextmanager
def _expected_shape(text: str = "a field has the wrong type") -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError):
        problem = f"The response is not a reply in this protocol: {text}"
        raise ModelFault("malformed", problem, retryable=True) from None
