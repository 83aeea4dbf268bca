"""A FastAPI application with routers, mounts and websockets."""

import asyncio
import os
import time

import bodies
from fastapi import APIRouter, FastAPI, WebSocket
from fastapi.responses import FileResponse, PlainTextResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.applications import Starlette
from starlette.routing import Mount, Route

app = FastAPI()
api = APIRouter(prefix="/api")
users = APIRouter()


@app.get("/items/{id}")
async def item(id: int):
    return {"id": id, "name": "item"}


@app.get("/slow")
def slow():
    time.sleep(bodies.PLANTED_SECONDS)
    return {}


@app.get("/boom")
async def boom():
    raise KeyError("planted")


@app.get("/until/{name}")
async def until_file_exists(name: str):
    """This never calls receive(), so it is not told of a hang-up."""
    open(f"{name}.waiting", "x").close()
    while not os.path.exists(name):
        await asyncio.sleep(0.005)
    return {}


@users.get("/{name}")
async def user(name: str):
    return {"name": name}


@app.websocket("/chat/{room}")
async def chat(websocket: WebSocket, room: str):
    if room == "closed":
        await websocket.close()
        return
    await websocket.accept()
    async for text in websocket.iter_text():
        await websocket.send_text(text)


async def page(request):
    return PlainTextResponse("page")


app.get("/stream")(lambda: StreamingResponse(bodies.slow_chunks()))
app.get("/endless")(lambda: StreamingResponse(bodies.endless_chunks()))
app.get("/broken")(lambda: StreamingResponse(bodies.broken_chunks()))
app.get("/file")(lambda: FileResponse(bodies.__file__))
api.include_router(users, prefix="/users")
app.include_router(api)

admin = FastAPI()
admin.include_router(users, prefix="/staff")
app.mount("/admin", admin)
books = Mount("/books/{book:int}", routes=[Route("/pages/{number:int}", page)])
app.mount("/tenants/{tenant}", Starlette(routes=[books]))
app.mount("/static", StaticFiles(directory=os.path.dirname(__file__)))
