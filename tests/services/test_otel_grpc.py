"""--otel with a real gRPC client and server."""

import json

from helpers import MS, rows
from otel_programs import (
    EXPORTING,
    OTEL,
    TRACE_ID,
    TRACEPARENT,
    needs_otel,
    recording,
    tags,
    unedited,
)


@needs_otel
def test_grpc_calls_are_rpcs_and_requests_and_add_nothing_to_the_program_s_exports():
    program = [
        EXPORTING,
        """
        import asyncio, threading, time, grpc
        from concurrent.futures import ThreadPoolExecutor
        def echo(request, context):
            with tracer.start_as_current_span("handle"):
                time.sleep(0.002)
            return request
        def fail(request, context):
            context.abort(grpc.StatusCode.INTERNAL, "no")
        methods = {"Echo": echo, "Fail": fail}
        handlers = {name: grpc.unary_unary_rpc_method_handler(methods[name]) for name in methods}
        handlers["Watch"] = grpc.unary_stream_rpc_method_handler(lambda *_: iter([b"a"]))
        shop = grpc.method_handlers_generic_handler("Shop", handlers)
        server = grpc.server(ThreadPoolExecutor(1), [shop])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        with grpc.insecure_channel(address) as channel:
            call = channel.unary_unary("/Shop/Echo")
            call(b"", metadata=[("traceparent", TRACEPARENT)])
            futures = [call.future(b"") for _ in range(2)]
            for future in futures:
                is_done = threading.Event()
                future.add_done_callback(lambda _: is_done.set())
                is_done.wait()
            try:
                channel.unary_unary("/Shop/Fail")(b"")
            except grpc.RpcError:
                pass
        async def main():
            async with grpc.aio.insecure_channel(address) as channel:
                await channel.unary_unary("/Shop/Echo")(b"")
        asyncio.run(main())
        with grpc.insecure_channel(address) as channel:
            stream = channel.unary_stream("/Shop/Watch")(b"")
            assert (list(stream), stream.code()) == ([b"a"], grpc.StatusCode.OK)
        server.stop(None).wait()
        print(json.dumps(exported()))
        """,
    ]
    printed = unedited(*program, env=OTEL | {"GRPC_VERBOSITY": "NONE"}, TRACEPARENT=TRACEPARENT)
    assert json.loads(printed) == [["app", "handle", None, []]] * 4
    rec = recording()
    methods = ["/Shop/Echo"] * 3 + ["/Shop/Fail", "/Shop/Echo"]
    for zone, key in (("rpc", "upstream_method"), ("request", "route")):
        calls = rows(rec, zone)[: len(methods)]
        assert [call[f"tag.{key}"] for call in calls] == methods
        assert [call["status"] for call in calls] == ["ok"] * 3 + ["error", "ok"]
        assert all(call["depth"] == 0 for call in calls)
        assert all(call["duration_ns"] >= 2 * MS for call in calls if call["status"] == "ok")
    assert tags(rec, "request", "id", "trace_id")[:2] == [(TRACE_ID, TRACE_ID), (None, None)]
