"""Credentials reach the server that they are for, and nothing else: no message and no file."""

import ssl
import threading
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.segment_info import Account
from seg_assets_tests.http.api import Answer, Api

SECRET = "s3cr/et+{x}"
ROW = [{"a": "b"}]
ACCOUNTS = {"type": "accounts"}


def sent(asked):
    return asked.token or asked.headers["X-Key"] or asked.query.get("key")


@pytest.mark.parametrize(
    ("connection", "own", "expected"),
    [
        ({"token": "${S}"}, {}, SECRET),
        ({"headers": {"X-Key": "${S}"}}, {}, SECRET),
        ({"params": {"key": "${S}"}}, {}, SECRET),
        ({"token": "${UNSET}"}, {"token": "${S}\n"}, SECRET),
        ({"headers": {"x-key": "${UNSET}"}}, {"headers": {"X-KEY": "${S}"}}, SECRET),
        ({"params": {"key": "other"}}, {"params": {"key": "${S}"}}, SECRET),
        ({"headers": {"X-Key": "{code}"}}, {"code": "${S}"}, SECRET),
        ({"headers": {"Authorization": "Key {token}"}}, {"token": "${S}"}, f"Key {SECRET}"),
        ({"token": "other"}, {"headers": {"Authorization": "Key ${S}"}}, f"Key {SECRET}"),
        ({"oauth": {"client_id": "app"}}, {"token": "${S}"}, SECRET),
    ],
)
def test_a_credential_is_sent_and_never_shown(api, load, monkeypatch, connection, own, expected):
    monkeypatch.setenv("S", SECRET)
    api.in_turn(ROW)
    load.of(None, connection | {"accounts": {"fr": own}}, ACCOUNTS).run()
    assert sent(api.asked[0]) == expected

    api.answer = lambda a: Answer(f"{'.' * 190} {sent(a)} {a.target}".encode(), 403)
    said = load.failure()

    assert "403" in said and "s3cr" not in said
    assert b"s3cr" not in load.stored()


def test_a_login_in_the_url_is_basic_authentication(api, reader):
    api.answer = lambda asked: Answer({"got": asked.token, "for": "p@ssword"}, 401)
    login = b64encode(b"me:p@ssword").decode()

    with pytest.raises(LoadError) as caught:
        reader(connection={"url": api.url.replace("//", "//me:p%40ssword@")})

    assert api.asked[0].token == f"Basic {login}"
    assert login not in str(caught.value) and "ssword" not in str(caught.value)


def test_settings_do_not_show_credentials(load):
    oauth = {"client_secret": SECRET, "refresh_token": SECRET}
    keys = {"token": SECRET, "headers": {"a": SECRET}, "params": {"a": SECRET}, "oauth": oauth}

    assert "s3cr" not in repr(load.of({"body": {"key": SECRET}}, keys).project)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "ftp://127.0.0.1"}, "starts with https://"),
        ({"url": "http://127.0.0.1/{account}"}, "no placeholders"),
        ({"headers": "X: y"}, "account's `headers`"),
        ({"headers": {"X: y": "z"}}, "a name in `headers`"),
        ({"oauth": {"refresh_token": "r"}}, "needs a `token_url`"),
    ],
)
def test_wrong_access_is_explained(reader, settings, message):
    with pytest.raises(ConfigError, match=message):
        reader(account=Account("fr", settings))


@pytest.mark.parametrize("way", ["redirect", "header", "body", "endpoint"])
@pytest.mark.parametrize(
    "link", ["http://{there}/x", "//{there}/x", "https://{here}/x", "http://{here}@{there}/x"]
)
def test_no_request_goes_to_another_origin(api, elsewhere, reader, way, link):
    link = link.format(here=api.url[7:], there=elsewhere.url[7:])
    source, answer = {
        "redirect": ({}, Answer(status=302, headers={"Location": link})),
        "header": ({}, Answer({"data": ROW}, headers={"Link": f'<{link}>; rel="next"'})),
        "body": ({"pagination": {"type": "next_link", "path": "n"}}, {"data": ROW, "n": link}),
        "endpoint": ({"endpoint": link if link[0] == "h" else f"http:{link}"}, ROW),
    }[way]
    api.in_turn(answer)

    with pytest.raises(LoadError, match=f"credentials go only to {api.url}"):
        reader(source | {"records": "data"}, {"token": SECRET})

    assert not elsewhere.asked


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (307, "POST"), (303, "GET")])
def test_a_redirect_within_the_origin_is_followed(api, reader, status, method):
    api.in_turn(Answer(status=status, headers={"Location": "/moved"}), ROW)

    assert reader({"body": {"a": 1}}, {"token": "t0k", "params": {"key": "k3y"}}) == ROW
    last = api.asked[-1]
    assert (last.method, last.target, last.token) == (method, "/moved?key=k3y", "t0k")


def test_redirects_end(api, reader):
    api.in_turn(Answer(status=302, headers={"Location": "/rows"}))

    with pytest.raises(LoadError, match="redirected over 5 times"):
        reader()


class Issuer:
    """Each refresh token works once, and only the latest access token is good."""

    def __init__(self, api, tokens, **extra):
        self.count, self.valid, self.extra = 0, None, extra
        self.settings = {
            "token_url": f"{tokens.url}/token",
            "client_id": "app",
            "client_secret": "client-s3cret",
            "refresh_token": "refresh-0",
        }
        tokens.answer, api.answer = self.issue, self.serve

    def issue(self, asked):
        if asked.form["refresh_token"] != f"refresh-{self.count}":
            return Answer({"error": "invalid_grant", "got": asked.form}, 400)
        self.count += 1
        self.valid = f"access-{self.count}"
        return {"access_token": self.valid, "refresh_token": f"refresh-{self.count}", **self.extra}

    def serve(self, asked):
        if asked.token != self.valid:
            return Answer({"got": asked.token}, 401)
        return list("abcd") if asked.path == "/accounts" else ROW


def test_one_oauth_token_serves_the_listing_and_every_thread(api, elsewhere, load):
    oauth = Issuer(api, elsewhere, expires_in=3600).settings | {"scope": "read"}
    load.of(None, {"oauth": oauth, "accounts": {"endpoint": "/accounts"}}, ACCOUNTS)

    assert load.run(workers=4).rows == 4
    [asked] = elsewhere.asked
    del oauth["token_url"]
    assert asked.form == oauth | {"grant_type": "refresh_token"}
    assert not any(word in load.stored() for word in (b"refresh-", b"access-", b"s3cret"))


def test_threads_that_are_refused_together_renew_once(api, elsewhere, load):
    issuer, together = Issuer(api, elsewhere), threading.Barrier(4, timeout=20)

    def refuse_the_first_token(asked):
        if asked.token != "access-1":
            return issuer.serve(asked)
        together.wait()
        return Answer(status=401)

    api.answer = refuse_the_first_token
    load.of(None, {"oauth": issuer.settings, "accounts": list("abcd")}, ACCOUNTS)

    assert (load.run(workers=4).rows, issuer.count) == (4, 2)


def test_a_replaced_refresh_token_serves_the_next_run_of_the_process(api, elsewhere, load):
    issuer = Issuer(api, elsewhere, expires_in=0)

    for _ in range(2):
        assert load.of(None, {"oauth": issuer.settings}).run().rows == 1

    assert [asked.form["refresh_token"] for asked in elsewhere.asked] == ["refresh-0", "refresh-1"]


def test_an_expired_token_is_renewed_before_it_is_sent(api, elsewhere, reader):
    issuer = Issuer(api, elsewhere, expires_in=0)

    for _ in range(3):
        reader(connection={"oauth": issuer.settings})

    assert [asked.token for asked in api.asked] == ["access-1", "access-2", "access-3"]


def test_a_new_token_that_is_refused_too_is_an_error(api, elsewhere, reader):
    issuer = Issuer(api, elsewhere)
    api.answer = lambda asked: Answer({"got": asked.token}, 401)

    with pytest.raises(LoadError, match="401") as caught:
        reader(connection={"oauth": issuer.settings})

    assert (len(api.asked), "access-" in str(caught.value)) == (2, False)


def test_a_revoked_refresh_token_is_tried_once_and_fails_its_accounts(api, elsewhere, load):
    issuer = Issuer(api, elsewhere)
    revoked = {"oauth": {"refresh_token": "revoked-1"}}
    accounts = {"good": {}, "bad": revoked, "worse": revoked}
    load.of(None, {"oauth": issuer.settings, "accounts": accounts}, ACCOUNTS)

    said = load.failure()

    assert "invalid_grant" in said and "revoked-1" not in said and "s3cret" not in said
    assert (load.rows("_account"), len(elsewhere.asked)) == ([("good",)], 2)


def test_client_credentials_in_a_header(api, elsewhere, reader):
    login = "Basic " + b64encode(b"app:s3cret").decode()
    elsewhere.answer = lambda a: {"access_token": "t"} if a.token == login else Answer(status=401)
    api.in_turn(ROW)
    oauth = {"token_url": elsewhere.url, "client_id": "app", "client_secret": "s3cret"}

    reader(connection={"oauth": oauth})

    assert elsewhere.asked[-1].form == {"grant_type": "client_credentials"}
    assert api.asked[0].token == "t"


@pytest.fixture
def secure(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "server.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    with Api.running(tls) as server:
        server.in_turn(ROW)
        yield server


def test_a_certificate_has_to_be_trusted(secure, reader, tmp_path, monkeypatch):
    with pytest.raises(LoadError, match="not trusted"):
        reader(connection={"url": secure.url})
    assert not secure.asked and not reader.waits

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    assert reader(connection={"url": secure.url}) == ROW


def test_https_asks_the_proxy_for_a_tunnel(secure, elsewhere, reader, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", elsewhere.url.replace("//", "//me:word@"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    connection = {"url": secure.url, "token": SECRET}

    with pytest.raises(LoadError, match="through HTTPS_PROXY"):
        reader(connection=connection)
    asked = elsewhere.asked[0]
    assert (asked.method, asked.target, asked.token) == ("CONNECT", secure.url[8:], "")
    assert asked.headers["Proxy-Authorization"] == "Basic " + b64encode(b"me:word").decode()

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert reader(connection=connection) == ROW
