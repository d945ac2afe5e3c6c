"""AWS's profiles give credentials, a region and a server, and their credentials are renewed during a run."""

import hashlib
import json

import pytest

from aws import KEYS, PETS, bucket, environment, refusal, signed
from driver import feedmill, run
from pictures import save_all
from remote import assert_no_secret, described
from servers import Mishap

SECRET = "hunter2secret"
FAR = "2100-01-01T00:00:00Z"


def keys(key):
    return f"aws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n"


def with_profile(folder, server, config, credentials="", **more):
    """The environment of a user whose profile `work` is in these files."""
    save_all(folder / ".aws", {"config": config.encode(), "credentials": credentials.encode()})
    own = {
        "HOME": folder,
        "AWS_PROFILE": "work",
        "AWS_CONFIG_FILE": folder / ".aws/config",
        "AWS_SHARED_CREDENTIALS_FILE": folder / ".aws/credentials",
        "AWS_ENDPOINT_URL_STS": f"{server.url}/sts",
        "AWS_ENDPOINT_URL_SSO": f"{server.url}/sso",
    }
    return environment(server) | own | more


@pytest.fixture
def path(tmp_path):
    return described(tmp_path, "folder", "s3://data/pets")


def signatures(server):
    return {signed(request) for request in server.requests if request.path.startswith("data")}


def test_a_profile_gives_the_keys_the_region_and_the_server(tmp_path, path):
    with bucket(PETS) as server:
        config = f"[profile work]\nregion = eu-south-2\nendpoint_url = {server.url}\n"
        env = with_profile(tmp_path, server, config, f"[default]\n{keys('OTHER')}[work]\n{keys('WORK')}")
        del env["AWS_ENDPOINT_URL_S3"]
        assert_no_secret(path, [SECRET], env=env)
    assert signatures(server) == {("WORK", "eu-south-2")}


def test_keys_in_the_environment_come_before_a_profile_and_say_so(tmp_path, path):
    with bucket(PETS) as server:
        env = with_profile(tmp_path, server, "", f"[work]\n{keys('WORK')}", **KEYS)
        assert "AWS_PROFILE" in feedmill("run", path, env=env).stderr
    assert signatures(server) == {("FROMENV", "us-east-1")}


@pytest.mark.parametrize(
    ("config", "more", "expected"),
    [
        (f"[default]\n{keys('OTHER')}", {}, "there is no AWS profile `work`"),
        ("[profile work]\nrole_arn = a\nsource_profile = gone\n", {}, "there is no AWS profile `gone`"),
        (f"[profile work]\n{SECRET}\n", {}, "config on line 2"),
        ("[profile work]\nregion = eu-west-1\n", {}, "found no credentials"),
        ("[profile work]\ncredential_process = echo log in first >&2; false\n", {}, "log in first"),
        (f"[profile work]\n{keys('WORK')}", {"AWS_ACCESS_KEY_ID": "HALF"}, "only one of"),
    ],
)
def test_a_profile_that_cannot_be_used_is_an_error(tmp_path, path, config, more, expected):
    with bucket(PETS) as server:
        env = with_profile(tmp_path, server, config, **more)
        assert expected in assert_no_secret(path, [SECRET], env=env, status=1)
    assert not server.requests


def test_credentials_are_renewed_when_their_time_is_up(tmp_path, path):
    """Each run of the program gives another key, whose time is up at once."""
    answer = {
        "Version": 1,
        "AccessKeyId": "KEY%s",
        "SecretAccessKey": SECRET,
        "Expiration": "2001-01-01T00:00:00Z",
    }
    with bucket(PETS) as server:
        config = f"[profile work]\ncredential_process = printf '{json.dumps(answer)}' $$\n"
        assert len(run(path, env=with_profile(tmp_path, server, config))) == len(PETS)
    assert signed(server.requests[0]) != signed(server.requests[-1])


def from_sts(key, action="AssumeRole"):
    fields = {"AccessKeyId": key, "SecretAccessKey": SECRET, "SessionToken": SECRET, "Expiration": FAR}
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    result = f"<{action}Result><Credentials>{inner}</Credentials></{action}Result>"
    return f"<{action}Response>{result}</{action}Response>"


def from_sso(key):
    fields = {"accessKeyId": key, "secretAccessKey": SECRET, "sessionToken": SECRET, "expiration": 2**42}
    return json.dumps({"roleCredentials": fields})


PROFILES = {
    "role": f"role_arn = arn:aws:iam::1:role/reader\nsource_profile = base\n[profile base]\n{keys('BASE')}",
    "sso": (
        "sso_session = company\nsso_account_id = 1\nsso_role_name = reader\n"
        "[sso-session company]\nsso_region = us-east-1\nsso_start_url = http://127.0.0.1/start\n"
    ),
    "keys": "",
}


@pytest.mark.parametrize("profile", PROFILES)
def test_credentials_that_the_server_calls_expired_are_replaced(tmp_path, path, profile):
    """The first key expires after the listing. Plain keys are replaced in their file, as some programs do."""
    issued = []

    def serve(request):
        if request.path.startswith(("sts", "sso")):
            issued.append("NEW" if issued else "OLD")
            answer = from_sts if request.path.startswith("sts") else from_sso
            return Mishap(status=200, body=answer(issued[-1]).encode())
        if "list-type" in request.query and profile == "keys":
            (tmp_path / ".aws/credentials").write_text(f"[work]\n{keys('NEW')}")
        if "list-type" not in request.query and signed(request)[0] != "NEW":
            return refusal(400, "ExpiredToken")

    login = json.dumps({"accessToken": SECRET, "expiresAt": FAR}).encode()
    save_all(tmp_path, {f".aws/sso/cache/{hashlib.sha1(b'company').hexdigest()}.json": login})
    with bucket(PETS, serve) as server:
        credentials = f"[work]\n{keys('OLD')}" if profile == "keys" else ""
        env = with_profile(tmp_path, server, f"[profile work]\n{PROFILES[profile]}", credentials)
        assert len(run(path, env=env)) == len(PETS)
    assert {key for key, _ in signatures(server)} == {"OLD", "NEW"}
    assert issued == ([] if profile == "keys" else ["OLD", "NEW"])


@pytest.mark.parametrize("role", ["WEB", "CONTAINER"])
def test_a_role_of_the_machine_needs_no_profile(tmp_path, path, role):
    container = {"AccessKeyId": "CONTAINER", "SecretAccessKey": SECRET, "Token": SECRET, "Expiration": FAR}
    answers = {"sts": from_sts("WEB", "AssumeRoleWithWebIdentity"), "container": json.dumps(container)}

    def serve(request):
        return request.path in answers and Mishap(status=200, body=answers[request.path].encode())

    (tmp_path / "token").write_text(SECRET)
    with bucket(PETS, serve) as server:
        variables = {
            "WEB": {
                "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token",
                "AWS_ROLE_ARN": "arn:aws:iam::1:role/a",
            },
            "CONTAINER": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{server.url}/container"},
        }
        env = environment(server, AWS_ENDPOINT_URL_STS=f"{server.url}/sts", **variables[role])
        assert_no_secret(path, [SECRET], env=env)
    assert signatures(server) == {(role, "us-east-1")}
    assert server.requests[-1].headers["x-amz-security-token"] == SECRET
