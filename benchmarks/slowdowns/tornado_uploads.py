"""Parses uploaded forms. A few have a file whose quoted name is full of semicolons."""

from driving import chance, drive, words
from tornado.httputil import parse_body_arguments


def form(filename: str) -> bytes:
    parts = [
        f'Content-Disposition: form-data; name="field{number}"\r\n\r\n{words(1, 20)}'
        for number in range(chance.randint(5, 15))
    ]
    parts.append(
        f'Content-Disposition: form-data; name="upload"; filename="{filename}"\r\n'
        f"Content-Type: text/plain\r\n\r\n{words(50, 200)}"
    )
    return ("".join(f"--edge\r\n{part}\r\n" for part in parts) + "--edge--\r\n").encode()


def parse(body: bytes) -> None:
    arguments, files = {}, {}
    parse_body_arguments("multipart/form-data; boundary=edge", body, arguments, files)
    assert "upload" in files


drive(
    parse,
    ordinary=lambda: form(f"{words(1, 3)}.txt"),
    faulty=lambda: form("a;" * chance.randint(800, 1500)),
)
