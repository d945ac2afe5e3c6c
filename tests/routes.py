"""The routes that `feedmill run --metrics` serves."""

import contextlib
import http.client
import json
import re

from driver import WATCHDOG_SECONDS, started
from servers import HOST

LABEL = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
SAMPLE = re.compile(rf"(?P<name>[a-z_]+)\{{(?P<labels>{LABEL}(,{LABEL})*)\}} (?P<value>[\d.e+]+)")


class Served:
    """The routes of a running command."""

    def __init__(self, process):
        self.process = process
        self.port = int(re.search(r"http://[\d.]+:(\d+)/metrics", self.log("serving"))[1])

    def log(self, text):
        return next(line for line in self.process.stderr if text in line)

    def get(self, path):
        connection = http.client.HTTPConnection(HOST, self.port, timeout=WATCHDOG_SECONDS)
        with contextlib.closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def samples(self):
        """Each name, labels and value. Every line must be in Prometheus's text format."""
        for line in filter(None, self.get("/metrics")[1].split("\n")):
            if not re.fullmatch(
                r"# TYPE (\w+_total counter|\w+ gauge|\w+_seconds histogram)|# HELP \w+ .*", line
            ):
                found = SAMPLE.fullmatch(line)
                assert found, line
                labels = {name: json.loads(f'"{text}"') for name, text in re.findall(LABEL, found["labels"])}
                yield found["name"], labels, float(found["value"])

    def value(self, name, **labels):
        values = [
            v for n, own, v in self.samples() if n == f"feedmill_{name}" and labels.items() <= own.items()
        ]
        return sum(values) if values else None


@contextlib.contextmanager
def serving(path, *flags, **options):
    with started("run", path, "--metrics", f"{HOST}:0", *flags, **options) as process:
        yield Served(process)
