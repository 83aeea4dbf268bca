"""Reads the calls and frames that the HTML page has packed, without a browser."""

import base64
import gzip
import re

from helpers import perfzone, strict_json


def unpack(text):
    return strict_json(gzip.decompress(base64.b64decode(text)).decode())


def items_of(packed):
    return [item for text in packed["packs"] for item in unpack(text)]


def data_in(html):
    return strict_json(re.search(r'id="data">(.*?)</script>', html)[1])


def page_data(*arguments):
    return data_in(perfzone("report", "--format", "html", *arguments).stdout)


def calls_of(data, zone):
    """The views of a zone's drawn calls, slowest first, each with its `number`."""
    dots = next(each["dots"] for each in data["zones"] if each["name"] == zone)
    views = items_of(data["calls"])
    numbers = range(dots["first_call"], dots["first_call"] + len(dots["starts"]))
    calls = [{**views[number], "number": number} for number in numbers]
    assert [call["ns"] for call in calls] == dots["durations"]
    return sorted(calls, key=lambda call: -call["ns"])
