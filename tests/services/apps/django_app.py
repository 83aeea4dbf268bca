"""A Django project in one file. With POSTGRES_PORT set, /orders/ reads that database."""

import os
import sys
import time

import bodies
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.management import execute_from_command_line
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import FileResponse, HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import include, path, re_path
from django.views import View
from django.views.generic import RedirectView


def cache(get_response):
    """A middleware that answers before the path is resolved."""

    def answer(request):
        return HttpResponse("cached") if "cached" in request.GET else get_response(request)

    return answer


def item(request, id):
    return JsonResponse({"id": id, "name": "item"})


def slow(request):
    time.sleep(bodies.PLANTED_SECONDS)
    return JsonResponse({})


def orders(request, count):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(%s)", [bodies.PLANTED_SECONDS])
        cursor.execute("SELECT n FROM generate_series(1, %s) AS n", [count])
        return JsonResponse({"orders": cursor.fetchall()})


def boom(request):
    raise KeyError("planted")


class Article(View):
    def get(self, request, **parts):
        return JsonResponse(parts)


api = [
    path("users/<slug:name>/", Article.as_view()),
    re_path(r"^articles/(?P<year>(19|20)[0-9()]{2})\.json$", Article.as_view()),
]
urlpatterns = [
    path("items/<int:id>", item),
    path("slow", slow),
    path("orders/<int:count>", orders),
    path("boom", boom),
    path("stream", lambda request: StreamingHttpResponse(bodies.slow_chunks())),
    path("endless", lambda request: StreamingHttpResponse(bodies.endless_chunks())),
    path("broken", lambda request: StreamingHttpResponse(bodies.broken_chunks())),
    path("file", lambda request: FileResponse(open(bodies.__file__, "rb"))),  # noqa: SIM115
    path("old", RedirectView.as_view(url="/slow")),
    path("api/v<int:version>/", include(api)),
]

databases = {}
if port := os.environ.get("POSTGRES_PORT"):
    engine = "django.db.backends.postgresql"
    place = {"HOST": "127.0.0.1", "PORT": port, "NAME": "postgres", "USER": "postgres"}
    databases["default"] = {"ENGINE": engine, **place}
settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES=databases,
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.common.CommonMiddleware",
        f"{__name__}.cache",
    ],
    ROOT_URLCONF=__name__,
    SECRET_KEY="for tests",
)
app = get_wsgi_application()
asgi_app = get_asgi_application()

if __name__ == "__main__":
    execute_from_command_line(sys.argv)
