"""Reads keys through an asyncio pool. Now and then the server closes a connection.

The server is a stand-in on the loopback address, which is as slow to greet a new connection as a
distant one would be. That should delay the one call that reconnects, and not those behind it.
"""

import asyncio
import json
import os
import signal
import socketserver
import time

import redis.asyncio
from driving import CALLS, chance

import perfzone as pz

GAP_S, GREETING_S, CLOSING_RATE = 0.002, 0.02, 0.004


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        time.sleep(GREETING_S)
        while header := self.rfile.readline():
            _, command, *_ = [self.rfile.readline() for _ in range(2 * int(header[1:]))]
            self.wfile.write(b"$5\r\nvalue\r\n" if command == b"GET\r\n" else b"+OK\r\n")
            if command == b"GET\r\n" and chance.random() < CLOSING_RATE:
                return


async def read_keys(port: int) -> list[int]:
    client, durations_ns = redis.asyncio.Redis(host="127.0.0.1", port=port), []

    async def read(key: str) -> None:
        start_ns = time.perf_counter_ns()
        with pz.zone("call"):
            await client.get(key)
        durations_ns.append(time.perf_counter_ns() - start_ns)

    await asyncio.gather(*(client.get("warm") for _ in range(20)))
    async with asyncio.TaskGroup() as tasks:
        for number in range(CALLS):
            tasks.create_task(read(f"key:{number}"))
            await asyncio.sleep(chance.uniform(0.5, 1.5) * GAP_S)
    await client.aclose()
    return durations_ns


server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Session, bind_and_activate=False)
server.request_queue_size = 100
server.server_bind()
server.server_activate()
if not (pid := os.fork()):
    server.serve_forever()
try:
    print(json.dumps(asyncio.run(read_keys(server.server_address[1]))))
finally:
    os.kill(pid, signal.SIGKILL)
