"""A FastAPI service under uvicorn with two workers, and a small load on it over loopback.

pip install fastapi uvicorn
perfzone run examples/service.py [REQUESTS]
"""

import asyncio
import builtins
import http.client
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI

import perfzone as pz

CLIENTS = 8
NAMES = sorted(dir(builtins))

app = FastAPI()


@pz.zone
async def fetch_names(letter: str) -> list[str]:
    await asyncio.sleep(0.001)  # stands for a database
    return [name for name in NAMES if letter in name]


@app.get("/search/{letter}")
async def search(letter: str) -> dict[str, list[str]]:
    with pz.zone("request", letter=letter):
        names = await fetch_names(letter)
        with pz.zone("rank", names=len(names)):
            names.sort(key=lambda name: name.count(letter) / len(name), reverse=True)
        return {"names": names[:10]}


def listen() -> socket.socket:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def send_requests(port: int, count: int) -> None:
    def client(numbers: range) -> None:
        for start in range(0, len(numbers), 50):  # a new connection may reach the other worker
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            for number in numbers[start : start + 50]:
                connection.request("GET", f"/search/{'etaoinsrz'[number % 9]}")
                response = connection.getresponse()
                if response.status != 200 or not response.read():
                    raise RuntimeError(f"the service answered {response.status}")
            connection.close()

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, (range(first, count, CLIENTS) for first in range(CLIENTS))))


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 4000
    with listen() as listener:
        command = [sys.executable, "-m", "uvicorn", "service:app"]
        command += ["--workers", "2", "--fd", str(listener.fileno()), "--log-level", "warning"]
        command += ["--app-dir", os.path.dirname(os.path.abspath(__file__))]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                send_requests(listener.getsockname()[1], count)
            finally:
                server.terminate()
    print(f"Served {count} requests")


if __name__ == "__main__":
    main()
