"""A shop on FastAPI and PostgreSQL, for service_accuracy.py. It knows nothing of perfzone.

The data decides which requests are slow. A comment that ends in a plant's name marks its line.
"""

import asyncio
import contextlib
import gc
import os

import httpx
from common import POOL_SIZE, REINDEX_SECONDS, needs_signature, sign, tax_table
from fastapi import FastAPI
from psycopg_pool import AsyncConnectionPool

DATABASE = f"host=127.0.0.1 port={os.environ['SHOP_DATABASE_PORT']} user=postgres"
SHIPPING = os.environ["SHOP_SHIPPING_URL"]

pool = AsyncConnectionPool(DATABASE, min_size=POOL_SIZE, open=False, kwargs={"autocommit": True})
shipping = httpx.AsyncClient(base_url=SHIPPING, trust_env=False)
background = set()


@contextlib.asynccontextmanager
async def lifespan(app):
    async with pool, shipping:
        await pool.wait()
        gc.freeze()  # A full collection would be a fault of its own, and a larger one.
        yield


app = FastAPI(lifespan=lifespan)


async def total_of(order):
    async with pool.connection() as connection:  # pool
        find = "SELECT pg_sleep(delay) FROM orders WHERE id = %s"
        await connection.execute(find, [order])  # slow-query
        items = await connection.execute(f"SELECT product FROM items WHERE order_id = {order}")
        total = 0
        for (product,) in await items.fetchall():
            query = f"SELECT price FROM products WHERE id = {product}"
            prices = await connection.execute(query)  # n+1
            total += (await prices.fetchone())[0]
        return total


async def postage_of(order):
    response = await shipping.get(f"/postage/{order}")  # upstream
    return response.json()


@app.get("/orders/{order}")
async def show_order(order: int):
    total, postage = await asyncio.gather(total_of(order), postage_of(order))
    signature = sign(order) if needs_signature(order) else None  # blocked-loop
    return {"total": total * tax_table()[0] + postage, "signature": signature}


@app.get("/tax/{region}")
def show_tax(region: int):
    return {"rate": tax_table()[region % 2]}


async def reindex_part():
    async with pool.connection() as connection:
        await connection.execute("SELECT pg_sleep(%s)", [REINDEX_SECONDS])


@app.post("/reindex")
async def reindex():
    for _ in range(POOL_SIZE):
        task = asyncio.create_task(reindex_part())
        background.add(task)
        task.add_done_callback(background.discard)
