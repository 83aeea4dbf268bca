"""A Flask application with a blueprint. `dispatcher` also has it, and a bare one, under mounts."""

import time

import bodies
from flask import Blueprint, Flask, send_file
from werkzeug.middleware.dispatcher import DispatcherMiddleware

app = Flask(__name__)
api = Blueprint("api", __name__, url_prefix="/api")


@app.get("/items/<int:id>")
def item(id):
    return {"id": id, "name": "item"}


@app.get("/slow")
def slow():
    time.sleep(bodies.PLANTED_SECONDS)
    return {}


@app.get("/boom")
def boom():
    raise KeyError("planted")


@api.get("/users/<name>")
def user(name):
    return {"name": name}


app.add_url_rule("/stream", view_func=bodies.slow_chunks)
app.add_url_rule("/endless", view_func=bodies.endless_chunks)
app.add_url_rule("/broken", view_func=bodies.broken_chunks)
app.add_url_rule("/file", "file", lambda: send_file(bodies.__file__))
app.register_blueprint(api)


def metrics(environ, start_response):
    start_response("200 OK", [])
    return [b"up 1\n"]


dispatcher = DispatcherMiddleware(app, {"/v2": app, "/v2/metrics": metrics})
