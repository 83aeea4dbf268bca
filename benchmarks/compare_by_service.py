"""The small service of compare_by_accuracy.py. The variable PLANT slows its route /orders."""

import json
import os
import sqlite3
import time

from flask import Flask

PLANT = os.environ["PLANT"]
app = Flask(__name__)
database = sqlite3.connect(":memory:")
database.cursor().execute("CREATE TABLE products (id INTEGER, price INTEGER)")
database.cursor().executemany("INSERT INTO products VALUES (?, ?)", enumerate(range(1000)))


def price_of(product: int) -> int:
    cursor = database.cursor()
    cursor.execute("SELECT price FROM products WHERE id = ?", (product,))
    return cursor.fetchall()[0][0]


def render(rows: int) -> str:
    return json.dumps([{"id": row, "name": f"row {row}"} for row in range(rows)])[:100]


@app.get("/orders")
def orders() -> str:
    began = time.perf_counter()
    total = sum(map(price_of, range(41 if PLANT == "n+1" else 1)))
    page = render(2000)
    if PLANT == "slower":
        until = time.perf_counter() + (time.perf_counter() - began) / 3
        while time.perf_counter() < until:
            pass
    return f"{total} {page}"


@app.get("/users")
def users() -> str:
    return f"{price_of(1)} {render(500)}"


@app.get("/search")
def search() -> str:
    time.sleep(0.002)
    return render(200)


@app.get("/report")
def report() -> str:
    return render(4000)


@app.get("/ping")
def ping() -> str:
    return "pong"
