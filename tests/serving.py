"""Runs `weft view --serve`, and asks it what its page would."""

import json
import os
import signal
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

from harness import LARGE_TRACE_SIZE, READER, SANITIZER_ENV, TIME_LIMIT_S, WEFT, started

CALL_FIELDS = "name id parent kind track depth start elapsed duration self events note".split()
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def groups_of(size, items):
    return zip(*[iter(items)] * size)


class Site:
    def __init__(self, url):
        self.url = url

    def ask(self, topic, **fields):
        with DIRECT.open(f"{self.url}{topic}?{urlencode(fields)}", timeout=TIME_LIMIT_S) as response:
            answer = json.load(response)
        return {**answer, "names": dict(groups_of(2, answer["names"]))}

    def call(self, topic, **fields):
        answer = self.ask(topic, **fields)
        call = answer["call"] and dict(zip(CALL_FIELDS, answer["call"]))
        return call and {**call, "number": call["name"], "name": answer["names"][call["name"]]}

    def bars(self, start, end, pixels=800):
        """Those of the thousand busiest groups."""
        window = {"from": start, "to": end, "pixels": pixels}
        groups = ",".join(str(group["id"]) for group in self.ask("timeline", **window)["timeline"]["groups"])
        answer = self.ask("timeline", **window, groups=groups)
        names, timeline, bars = answer["names"], answer["timeline"], []
        for track in timeline["tracks"]:
            at = number = 0
            for name, depth, step, length, cost, skip, kind, count, note in groups_of(9, track.get("bars", [])):
                at, number = at + step, number + skip
                shares = {}
                for share, _, ns in groups_of(3, timeline["shares"][3 * note - 3:3 * note + 6] if count else []):
                    if share < 0:
                        break
                    shares[names[share]] = ns
                bars.append({"name": names[name], "track": track["id"], "depth": depth, "start": at, "elapsed": length,
                             "duration": length - cost, "id": number, "kind": kind % 16, "count": count,
                             "shares": shares, "note": note and not count and timeline["notes"][note - 1]})
        return bars


@contextmanager
def serving(trace, *flags, weft=None, **options):
    """Afterwards checks that Ctrl-C ends it well."""
    weft = weft or (WEFT if trace.path.stat().st_size > LARGE_TRACE_SIZE else READER)
    options = {"env": {**os.environ, **SANITIZER_ENV}, **options}
    with started([weft, "view", "--no-open", "--serve", *flags, trace.path], **options) as server:
        url = server.stdout.readline().strip()
        assert url, server.stderr.read()
        yield Site(url)
        server.send_signal(signal.SIGINT)
        _, errors = server.communicate(timeout=TIME_LIMIT_S)
        assert server.returncode == 0, errors
