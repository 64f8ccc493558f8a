"""OpenTelemetry spans, in each of their three forms: OTLP/JSON, the console exporter's JSON, and the SDK's objects."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..turns.convert import FieldError, T, at, each, misfit, stamp
from ..turns.intervals import epoch_us
from ..turns.traces import Role, TraceSpan

OPERATION = "gen_ai.operation.name"
KIND = "openinference.span.kind"

_ROLES: dict[tuple[str, str], Role] = {
    (OPERATION, "invoke_agent"): "agent",
    (OPERATION, "invoke_workflow"): "agent",
    (OPERATION, "chat"): "generation",
    (OPERATION, "generate_content"): "generation",
    (OPERATION, "text_completion"): "generation",
    (OPERATION, "execute_tool"): "tool",
    (KIND, "AGENT"): "agent",
    (KIND, "CHAIN"): "chain",
    (KIND, "LLM"): "generation",
    (KIND, "TOOL"): "tool",
}


def _role(name: str, scope: str | None, attributes: Mapping[str, object]) -> Role | None:
    for key in (OPERATION, KIND):
        if isinstance(value := attributes.get(key), str) and (role := _ROLES.get((key, value))):
            return role
    # Google ADK's root span has only its name to go by, and the console exporter leaves the scope out.
    return "chain" if name == "invocation" and scope in ("gcp.vertex.agent", None) else None


def _get(holder: Mapping[str, Any], key: str, convert: Callable[[Any], T]) -> T:
    try:
        return convert(holder.get(key))
    except FieldError as error:
        raise error.inside(f".{key}") from None


def _object(value: object) -> Mapping[str, Any]:
    if value is None or isinstance(value, dict):
        return value or {}
    raise misfit("an object", value)


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise misfit("text", value)


def _optional_id(value: object) -> str | None:
    text = _text(value)
    if len(text) in (12, 24) and text.endswith("="):  # Eight or sixteen bytes, as protobuf's own JSON spells them.
        try:
            return base64.b64decode(text, altchars="-_", validate=True).hex()
        except ValueError:
            raise misfit("an id in hex or base64", value) from None
    return text.lower().removeprefix("0x") or None


def _id(value: object) -> str:
    if id_ := _optional_id(value):
        return id_
    raise misfit("an id in hex or base64", value)


def _unix_ns(value: Any) -> int | None:
    """Protobuf has no null, so there 0 means that the time was never set."""
    try:
        if value is None or (not isinstance(value, bool) and 0 <= int(value) < 2**64):
            return int(value or 0) or None
    except (TypeError, ValueError, OverflowError):
        pass
    raise misfit("a whole number of nanoseconds since 1970", value)


def _iso_ns(value: Any) -> int | None:
    return None if value is None else epoch_us(stamp(value), set()) * 1000


def otlp_spans(request: Mapping[str, Any]) -> Iterator[TraceSpan]:
    def of_scope(value: object) -> tuple[TraceSpan, ...]:
        scope = _get(_object(value), "scope", lambda scope: _get(_object(scope), "name", _text))
        return _get(_object(value), "spans", lambda spans: each(lambda span: _otlp_span(_object(span), scope), spans))

    def of_resource(value: object) -> tuple[tuple[TraceSpan, ...], ...]:
        return _get(_object(value), "scopeSpans", lambda scopes: each(of_scope, scopes))

    resources = _get(request, "resourceSpans", lambda resources: each(of_resource, resources))
    return (span for scopes in resources for spans in scopes for span in spans)


def _otlp_span(span: Mapping[str, Any], scope: str) -> TraceSpan:
    name = _get(span, "name", _text)
    return TraceSpan(
        trace_id=_get(span, "traceId", _id),
        span_id=_get(span, "spanId", _id),
        parent_id=_get(span, "parentSpanId", _optional_id),
        name=name,
        role=_role(name, scope, _get(span, "attributes", _otlp_attributes)),
        scope=scope,
        start_ns=_get(span, "startTimeUnixNano", _unix_ns),
        end_ns=_get(span, "endTimeUnixNano", _unix_ns),
    )


def _otlp_attributes(attributes: Any) -> dict[str, object]:
    return {
        pair["key"]: _object(pair.get("value")).get("stringValue")
        for pair in each(_object, attributes)
        if pair.get("key") in (OPERATION, KIND)
    }


def console_span(span: Mapping[str, Any]) -> TraceSpan:
    name = _get(span, "name", _text)
    scope = _get(span, "instrumentation_scope", lambda scope: _get(_object(scope), "name", _text)) or None
    return TraceSpan(
        trace_id=_get(span, "context", lambda context: _get(context, "trace_id", _id)),
        span_id=_get(span, "context", lambda context: _get(context, "span_id", _id)),
        parent_id=_get(span, "parent_id", _optional_id),
        name=name,
        role=_role(name, scope, _get(span, "attributes", _object)),
        scope=scope,
        start_ns=_get(span, "start_time", _iso_ns),
        end_ns=_get(span, "end_time", _iso_ns),
    )


def sdk_spans(spans: Iterable[object]) -> tuple[TraceSpan, ...]:
    """From `ReadableSpan`s. They are read by attribute, so the SDK need not be installed."""
    return at("spans", lambda values: each(_sdk_span, values))(spans)


def _sdk_span(span: Any) -> TraceSpan:
    try:
        scope = getattr(getattr(span, "instrumentation_scope", None), "name", None)
        return TraceSpan(
            trace_id=f"{span.context.trace_id:032x}",
            span_id=f"{span.context.span_id:016x}",
            parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
            name=str(span.name),
            role=_role(span.name, scope, span.attributes or {}),
            scope=scope,
            start_ns=None if span.start_time is None else int(span.start_time),
            end_ns=None if span.end_time is None else int(span.end_time),
        )
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise misfit("a finished OpenTelemetry span, as from exporter.get_finished_spans()", span) from None
