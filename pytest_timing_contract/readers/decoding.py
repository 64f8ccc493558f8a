"""From a file's bytes to its JSON values: one, one a line, or one after another."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec

from ..turns import ToolCall, Window
from ..usage import TimingUsageError


# The keys that the readers use. Most of a real file is prompts and output, which msgspec steps over.
class _Turn(TypedDict, total=False):
    duration_seconds: Any
    harness_startup_ms: Any
    harness_teardown_ms: Any
    tool_union_ms: Any
    crashed: Any
    started_at: Any
    completed_at: Any
    messages: list[Window]
    commands: list[ToolCall]


class _Span(TypedDict, total=False):
    traceId: Any
    spanId: Any
    parentSpanId: Any
    name: Any
    startTimeUnixNano: Any
    endTimeUnixNano: Any
    attributes: Any


class _ScopeSpans(TypedDict, total=False):
    scope: Any
    spans: list[_Span]


class _ResourceSpans(TypedDict, total=False):
    scopeSpans: list[_ScopeSpans]


class _Document(_Turn, total=False):
    agent_type: Any
    iterations: list[_Turn]
    turns: list[_Turn]

    resourceSpans: list[_ResourceSpans]

    name: Any
    context: Any
    parent_id: Any
    start_time: Any
    end_time: Any
    attributes: Any
    instrumentation_scope: Any


_SKIMMER: msgspec.json.Decoder[_Document | list[_Document]] = msgspec.json.Decoder(_Document | list[_Document])
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # Files that are joined end to end keep their BOMs.


def skim(data: bytes) -> list[Any]:
    """The quick way, for a file in its usual spelling. An error means only "use `parse`"."""
    return _SKIMMER.decode_lines(data if json.detect_encoding(data) == "utf-8" else _text(data))


def parse(data: bytes) -> Iterator[tuple[int, Any]]:
    """Each value with its line. It takes whatever Python's `json` writes, NaN too, and says where a fault is."""
    text = _text(data)
    decoder = json.JSONDecoder()
    line, counted, position = 1, 0, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            cut_short = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
            cause = "the JSON is cut short (truncated)" if cut_short else "not valid JSON"
            detail = error.msg.removesuffix(" starting at").removesuffix(" at")
            raise TimingUsageError(f"line {error.lineno}, column {error.colno}: {cause}: {detail}") from None
        except RecursionError:
            raise TimingUsageError(f"line {line}: the JSON is nested too deeply to read") from None
        except ValueError:
            raise TimingUsageError(f"line {line}: a number has too many digits to read") from None
        yield line, value


def _text(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        cause = f"not {error.encoding} text: {error.reason} (only JSON is read, and neither protobuf nor gzip)"
        raise TimingUsageError(f"byte {error.start}: {cause}") from None
