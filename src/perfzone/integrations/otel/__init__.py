"""Makes zones of OpenTelemetry's spans. OpenTelemetry is not imported until it is needed."""

from perfzone import _marks
from perfzone._base import import_hook
from perfzone.integrations.otel import instrumentations

_API = "opentelemetry.trace"
_SDK = "opentelemetry.sdk.trace"


def install() -> None:
    _marks.note("otel", "started")
    import_hook.integrate_when_loaded(_API, "perfzone.integrations.otel.provider")
    import_hook.integrate_when_loaded(_SDK, "perfzone.integrations.otel.sdk")
    instrumentations.install()


def uninstall() -> None:
    import_hook.stop_waiting(_API)
    import_hook.stop_waiting(_SDK)
    instrumentations.uninstall()
