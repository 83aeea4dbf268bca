"""The service of soak.py: a Flask application, and gunicorn's hooks for it."""

import mmap
import os
import random

import flask

import perfzone as pz

STEPS = int(os.environ["SOAK_STEPS"])  # zones in each request

with open(os.environ["SOAK_FLAGS"], "r+b") as flags_file:
    is_answering = mmap.mmap(flags_file.fileno(), 0)  # by pid

app = flask.Flask(__name__)


def work(**_: object) -> str:
    for _step in range(STEPS):
        with pz.zone("step", key=random.getrandbits(62)):  # This cannot be compressed.
            pass
    is_answering[os.getpid()] = True
    return "done"


for rule in ("/items/<int:number>", "/cart", "/search/<word>", "/checkout"):
    app.add_url_rule(rule, rule, work)


def post_fork(_server: object, worker: object) -> None:
    """Most workers live for a few requests. Some live long enough to go round their files."""
    is_answering[os.getpid()] = False
    if random.SystemRandom().random() < 0.02:
        worker.max_requests *= 40
    with open(os.environ["SOAK_WORKERS"], "a") as workers:
        print(os.getpid(), file=workers)


def post_request(_worker: object, _request: object, _environ: object, _response: object) -> None:
    is_answering[os.getpid()] = False
