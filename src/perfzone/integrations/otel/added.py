"""Applies one instrumentation so that only perfzone hears from it, and mends those that need it."""

import sys
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider

from perfzone.integrations.otel.spans import AddedProvider

_PROVIDER = AddedProvider()


def apply(name: str, instrumentor: type) -> Any:
    """Returns the instance, whose `uninstrument` undoes this."""
    instance: Any = object.__new__(instrumentor)
    instance.__init__()
    instance.is_perfzone_s = True
    if name == "grpc_client":
        instance.wrapper_fn = _intercepted_channel
    elif name == "sqlite3":
        from perfzone.integrations.otel import sqlite

        instance._instrument = sqlite.instrument
    instance.instrument(
        tracer_provider=_PROVIDER,
        meter_provider=NoOpMeterProvider(),
        raise_exception_on_conflict=True,
    )
    return instance


def _intercepted_channel(open_channel: Any, instance: object, args: Any, keywords: Any) -> object:
    """The instrumentation's own function ignores the provider, and so would use the program's."""
    grpc = sys.modules["opentelemetry.instrumentation.grpc"]
    interceptor = grpc.client_interceptor(tracer_provider=_PROVIDER)
    return grpc.intercept_channel(open_channel(*args, **keywords), interceptor)
