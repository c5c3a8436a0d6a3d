"""The packaged server under 64 connections with bad uploads mixed in, beside the bare predictor."""

import argparse
import contextlib
import http.client
import itertools
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from edgecnn import Predictor

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.helpers import serving

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("photos", type=Path)
parser.add_argument("--rounds", type=int, default=3, help="each has 20 s of load")
args = parser.parse_args()
predictor = Predictor(args.file)
photos = [path.read_bytes() for path in sorted(args.photos.rglob("*.jpg"))[:100]]
uploads = [(photo, predictor.predict(photo).index) for photo in photos]
for place, bad in enumerate([b"", b"text", photos[0][:2000], bytes(100_000)] * 3):
    uploads.insert(9 * place, (bad, None))


def bare(seconds):
    """Answers a second from `predict`, one photo after another."""
    start = time.perf_counter()
    for count, photo in enumerate(itertools.cycle(photos), 1):
        predictor.predict(photo)
        if (spent := time.perf_counter() - start) > seconds:
            return count / spent


def connection(port, first, end):
    answered = 0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        for body, index in itertools.islice(itertools.cycle(uploads), first, None):
            if time.perf_counter() > end:
                return answered
            link.request("POST", "/predict", body)
            reply = link.getresponse()
            found = reply.status, json.load(reply).get("index")
            assert found == (400 if index is None else 200, index), found
            answered += index is not None


with (
    tempfile.TemporaryDirectory() as scratch,
    serving(args.file, Path(scratch)) as (client, server),
    ThreadPoolExecutor(64) as pool,
):
    for _ in range(args.rounds):
        alone, start = bare(6), time.perf_counter()
        work = [pool.submit(connection, client.base_url.port, i, start + 20) for i in range(64)]
        served = sum(one.result() for one in work) / (time.perf_counter() - start)
        memory = psutil.Process(server.pid).memory_info().rss / 1e6
        print(f"{served:.1f}/s against {alone:.1f}/s bare: {served / alone:.0%}, {memory:.0f} MB")
