"""pz.WSGIMiddleware: what the server sees of it, and how each request ends."""

import contextlib
import copy
import io
import sys
import wsgiref.util
import wsgiref.validate

import pytest
from gateways import call_wsgi, environ_for, outcome, start_response
from helpers import MS, outline, python, row, rows, spin, warnings_of

import perfzone as pz
from perfzone import _marks

OK = 200, "ok", None
HUNG_UP = 499, "cancelled", None
FAILED = 500, "error", "KeyError"
TEXT = [("Content-Type", "text/plain")]
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def listed(environ, start):
    start("200 OK", TEXT)
    return [b"a", b"b"]


def streamed(environ, start):
    start("200 OK", [*TEXT, ("Content-Length", "2")])
    for chunk in (b"a", b"b"):
        with pz.zone("chunk"):
            spin(1)
        yield chunk


def filed(environ, start):
    start("200 OK", TEXT)
    return environ["wsgi.file_wrapper"](io.BytesIO(b"ab"))


def begin(application, **details):
    return pz.WSGIMiddleware(application)(environ_for(**details), start_response)


@pytest.mark.parametrize("application", [listed, streamed, filed])
def test_a_request_is_one_call_and_obeys_the_protocol(application):
    checked = wsgiref.validate.validator(pz.WSGIMiddleware(pz.WSGIMiddleware(application)))
    assert call_wsgi(checked) == b"ab"
    with pz.record() as recording:
        assert call_wsgi(checked, "/private?key=1") == b"ab"
    call = row(recording, "request")
    tags = {key: value for key, value in call.items() if key.startswith("tag.")}
    assert tags == {"tag.route": "(unmatched)", "tag.method": "GET", "tag.status": 200}
    assert (outcome(call), warnings_of(recording)) == (OK, [])


def test_a_call_covers_the_streaming_but_not_the_closing():
    class Body:
        def __iter__(self):
            return streamed({}, lambda *_: None)

        @pz.zone("closing")
        def close(self):
            pass

    with pz.record() as recording:
        call_wsgi(pz.WSGIMiddleware(lambda environ, start: start("200 OK", []) and Body()))
    assert outline(recording) == ["request", "request/chunk", "request/chunk", "closing"]
    assert row(recording, "request")["duration_ns"] >= 2 * MS


def test_work_after_the_last_promised_byte_is_not_the_request_s():
    def lingering(environ, start):
        yield from streamed(environ, start)
        with pz.zone("afterwards"):
            pass

    with pz.record() as recording:
        assert call_wsgi(pz.WSGIMiddleware(lingering)) == b"ab"
    assert outline(recording) == ["request", "request/chunk", "request/chunk", "afterwards"]
    assert outcome(row(recording, "request")) == OK


def test_a_list_keeps_its_length_and_can_be_read_twice():
    with pz.record() as recording:
        body = begin(listed)
        assert (len(body), body[0], list(body), list(body)) == (2, b"a", *[[b"a", b"b"]] * 2)
        with pz.zone("writing"):
            pass
        body.close()
        assert not hasattr(begin(streamed), "__len__")
    assert outline(recording)[:2] == ["request", "request/writing"]


def test_the_server_gets_its_own_file_wrapper_back_and_sends_it_inside_the_call():
    with pz.record() as recording:
        body = begin(filed)
        assert type(body) is wsgiref.util.FileWrapper
        with pz.zone("sendfile"):
            pass
        body.close()
    assert body.filelike.closed
    assert outline(recording) == ["request", "request/sendfile"]


def test_a_file_wrapper_that_cannot_be_changed_is_passed_on():
    class Wrapper:
        __slots__ = ()

    application = pz.WSGIMiddleware(lambda environ, start: start("200 OK", []) and Wrapper())
    with pz.record() as recording:
        body = application(environ_for() | {"wsgi.file_wrapper": Wrapper}, start_response)
    assert (type(body), outcome(row(recording, "request"))) == (Wrapper, OK)


@pytest.mark.parametrize("application", [listed, streamed, filed])
@pytest.mark.parametrize(("error", "expected"), [(BrokenPipeError, HUNG_UP), (KeyError, FAILED)])
def test_a_server_that_fails_to_write(application, error, expected):
    with pz.record() as recording:
        body = begin(application)
        with pytest.raises(error), contextlib.closing(body):  # noqa: PT012
            next(iter(body))
            raise error
    assert outcome(row(recording, "request")) == expected


@pytest.mark.parametrize(
    ("method", "chunks", "expected"), [("GET", 1, HUNG_UP), ("GET", 2, OK), ("HEAD", 1, OK)]
)
def test_a_server_that_stops_asking(method, chunks, expected):
    with pz.record() as recording, contextlib.closing(begin(streamed, method=method)) as body:
        for _ in range(chunks):
            next(body)
    assert outcome(row(recording, "request")) == expected


def test_a_write_that_fails():
    def write(data):
        raise ConnectionResetError

    application = pz.WSGIMiddleware(lambda environ, start: start("200 OK", [])(b"a"))
    with pz.record() as recording, pytest.raises(ConnectionResetError):
        application(environ_for(), lambda *_: write)
    assert outcome(row(recording, "request")) == HUNG_UP


def test_exceptions_before_and_in_the_middle_of_the_body():
    def midway(environ, start):
        start("200 OK", [])
        yield b"a"
        raise KeyError

    with pz.record() as recording:
        for application in (lambda environ, start: environ["missing"], midway):
            with pytest.raises(KeyError):
                call_wsgi(pz.WSGIMiddleware(application))
    assert list(map(outcome, rows(recording))) == [FAILED, FAILED]


def test_an_error_page_replaces_the_status_and_the_server_gets_exc_info():
    def application(environ, start):
        start("200 OK", [])
        try:
            raise KeyError
        except KeyError:
            start("500 Oops", [], sys.exc_info())
        return []

    calls = []
    with pz.record() as recording:
        pz.WSGIMiddleware(application)(environ_for(), lambda *given: calls.append(given)).close()
    assert calls[1][2][0] is KeyError
    assert outcome(row(recording, "request")) == FAILED


def test_an_exception_that_was_being_handled_before_is_not_the_requests():
    with pz.record() as recording:
        try:
            raise OSError
        except OSError:
            call_wsgi(pz.WSGIMiddleware(listed))
    assert outcome(row(recording, "request")) == OK


def test_a_body_that_is_never_closed_hides_no_later_request():
    with pz.record() as recording:
        bodies = [begin(listed), begin(listed)]
        bodies.clear()
        assert _marks.current_request() is None
    assert list(map(outcome, rows(recording))) == [OK, OK]


def test_the_request_is_current_in_its_greenlets():
    source = """
    import gevent
    from perfzone._marks import current_request

    def application(environ, start):
        print(gevent.spawn(current_request).get() is current_request() is not None)
        return []

    pz.WSGIMiddleware(application)({}, None).close()
    print(gevent.spawn(current_request).get())
    """
    output = python(source, env={"PERFZONE_OUTPUT": "rec"}).stdout
    assert output.split() == [str(not _marks.PUBLIC_API_ONLY), "None"]


def test_an_open_request_shows_what_is_known_of_it():
    with pz.record() as recording:
        body = begin(listed, method="PUT", x_request_id="a1")
    call = row(recording, "request")
    assert (call["status"], call["tag.method"], call["tag.id"]) == ("unfinished", "PUT", "a1")
    body.close()


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"x_request_id": "007"}, ("007", None)),
        ({"x_request_id": "\x1b[2J" + "x" * 9000}, ("?[2J" + "x" * 124, None)),
        ({"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}, (TRACE_ID, TRACE_ID)),
        (
            {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01", "x_request_id": "a"},
            ("a", TRACE_ID),
        ),
        ({"traceparent": f"00-{'0' * 32}-00f067aa0ba902b7-01"}, (None, None)),
        ({"traceparent": f"00-{TRACE_ID[1:]}", "x_request_id": "\ud800"}, (None, None)),
    ],
)
def test_ids(headers, expected):
    with pz.record() as recording:
        call_wsgi(pz.WSGIMiddleware(listed), method="BREW", **headers)
    call = row(recording, "request")
    assert (call.get("tag.id"), call.get("tag.trace_id")) == expected
    assert call["tag.method"] == "(other)"


def test_the_route_comes_from_a_function_or_from_a_tag():
    def routing(environ, start):
        environ["route"] = "/items/<id>"
        return listed(environ, start)

    def tagging(environ, start):
        pz.tag(route="/tagged")
        return listed(environ, start)

    with pz.record() as recording:
        for application in (routing, tagging, listed):
            call_wsgi(pz.WSGIMiddleware(application, route=lambda environ: environ.get("route")))
    routes = [call["tag.route"] for call in rows(recording)]
    assert routes == ["/items/<id>", "/tagged", "(unmatched)"]


@pytest.mark.parametrize(("route", "words"), [(int, "raised TypeError"), (len, "returned int")])
def test_a_faulty_route_function_only_earns_a_warning(route, words):
    with pz.record() as recording:
        assert call_wsgi(pz.WSGIMiddleware(listed, route=route)) == b"ab"
    (warning,) = warnings_of(recording)
    assert words in warning


def test_the_middleware_has_its_applications_attributes_and_checks_its_arguments():
    assert copy.copy(pz.WSGIMiddleware(listed)).__name__ == "listed"
    with pytest.raises(TypeError, match="wraps an application"):
        pz.WSGIMiddleware("shop:app")
    with pytest.raises(TypeError, match="route takes a function"):
        pz.WSGIMiddleware(listed, route="/items")
