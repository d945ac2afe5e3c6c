"""A stand-in for S3, for what the real server of the tests cannot be made to do."""

import re
import urllib.parse
from xml.sax.saxutils import escape

from driver import ROOT
from pictures import encode, noise
from servers import HOST, NO_AWS_DEFAULTS, Http, Mishap

KEYS = {"AWS_ACCESS_KEY_ID": "FROMENV", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}
PETS = {f"pets/cat/{number}.png": encode(noise(4, 4, number), "png") for number in range(3)}


def refusal(status, code, more="", **options):
    return Mishap(status=status, body=f"<Error><Code>{code}</Code>{more}</Error>".encode(), **options)


def listing(objects, query):
    prefix, entries = query.get("prefix", ""), set()
    for key in (key for key in objects if key.startswith(prefix)):
        folder, slash, _ = key.removeprefix(prefix).partition("/")
        if slash and "delimiter" in query:
            entries.add(f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>")
        else:
            entries.add(
                f"<Contents><Key>{escape(key)}</Key><Size>{len(objects[key])}</Size><ETag>&quot;1&quot;</ETag>"
                "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
            )
    return f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode()


def bucket(objects, mishap=lambda request: None):
    """A server whose bucket `data` holds `objects`. It checks no signature."""

    def answer(request):
        query, key = dict(urllib.parse.parse_qsl(request.query)), request.path.removeprefix("data/")
        if instead := mishap(request):
            return instead
        if "list-type" in query:
            return Mishap(status=200, body=listing(objects, query))
        if key not in objects:
            return refusal(404, "NoSuchKey")
        return Mishap(status=200, body=objects[key], headers={"ETag": '"1"'})

    return Http(ROOT, answer)


def environment(server, **more):
    """Sends every request to `server`, as the proxy for any that is meant for elsewhere."""
    proxies = {"HTTP_PROXY": server.url, "HTTPS_PROXY": server.url, "NO_PROXY": HOST}
    return NO_AWS_DEFAULTS | proxies | {"AWS_ENDPOINT_URL_S3": server.url} | more


def signed(request):
    """The access key and the region in a request's signature."""
    return re.search(r"Credential=(\w+)/\d+/([\w-]+)/", request.headers["Authorization"]).groups()
