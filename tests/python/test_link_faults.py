"""Loads over a link that fails, from servers that misbehave as real ones do."""

import gzip
import itertools
import json
import shutil
import signal
import ssl
import subprocess
import threading
import time

import numpy as np
import pytest
from safetensors.numpy import save
from support.scripted_server import DATE, serving

import loadcombine

fsspec = pytest.importorskip("fsspec")
aiohttp = pytest.importorskip("aiohttp")

VALUES = {name: np.arange(i, i + (1 << 19), dtype=np.int32) for i, name in enumerate("abc")}
FILE = save(VALUES)
# As a checkpoint that is saved again, it has the same size and header.
NEWER_FILE = save({name: array + 1 for name, array in VALUES.items()})
PATH = "/models/m.safetensors"
LATER = "Tue, 02 Jan 2024 00:00:00 GMT"


@pytest.fixture
def server():
    with serving({PATH: FILE}) as started:
        yield started


@pytest.fixture(scope="module")
def s3_server():
    """One for all the tests, since a client for each new address is slow to make."""
    with serving({}) as started:
        yield started


@pytest.fixture(params=["http", "s3"])
def link(request, monkeypatch, tmp_path):
    """A server, whose `load` reads the file by each protocol."""
    if request.param == "http":
        server = request.getfixturevalue("server")
        server.load = lambda: loadcombine.load(server.url + PATH)
        return server

    pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    server = request.getfixturevalue("s3_server")
    server.files, server.etag, server.log = {PATH: FILE}, '"one"', []
    server.script, server.has_ended = lambda _: None, threading.Event()
    request.addfinalizer(server.has_ended.set)  # noqa: PT021
    options = {"endpoint_url": server.url, "key": "dummy", "secret": "dummy"}
    server.load = lambda: loadcombine.load(f"s3:/{PATH}", storage_options=options)
    return server


def at_first_sight(spoil):
    """A script that spoils each request once, metadata included."""
    seen = set()

    def script(exchange):
        key = (exchange.target, exchange.request_headers["Range"])
        if key not in seen:
            seen.add(key)
            spoil(exchange)

    return script


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, "dropped"])
def test_a_request_that_fails_is_repeated(link, status):
    def spoil(exchange):
        exchange.drops = status == "dropped"
        exchange.refuse(status)

    link.script = at_first_sight(spoil)
    np.testing.assert_equal(link.load(), VALUES)


def test_a_listing_is_repeated(server):
    server.files["/models/"] = b'<a href="m.safetensors">m</a>'
    requests = itertools.count()

    def script(exchange):
        if exchange.target == "/models/":
            exchange.headers["Content-Type"] = "text/html"
            if next(requests) % 2 == 0:
                exchange.refuse(503)

    server.script = script
    np.testing.assert_equal(loadcombine.load(f"{server.url}/models/"), VALUES)


@pytest.mark.parametrize("wait", ["0.2", "Mon, 01 Jan 2024 00:01:40 GMT"])
def test_retry_after_is_obeyed_or_reported(link, wait):
    times = []

    def script(exchange):
        times.append(time.monotonic())
        if len(times) == 1:
            exchange.refuse(429, Retry_After=wait, Date=DATE)

    link.script = script
    if wait == "0.2":
        np.testing.assert_equal(link.load(), VALUES)
        assert times[1] - times[0] >= 0.2
    else:
        with pytest.raises(loadcombine.Error, match="a wait of 100 s, beyond LOADCOMBINE_RETRY"):
            link.load()


def test_retries_end_and_say_why(link, monkeypatch):
    monkeypatch.setenv("LOADCOMBINE_RETRY_SECONDS", "0.1")
    link.script = lambda exchange: exchange.first and exchange.refuse(503)
    with pytest.raises(loadcombine.Error, match=r"m\.safetensors: .*503.*after \d+ attempts"):
        link.load()
    monkeypatch.setenv("LOADCOMBINE_RETRY_SECONDS", "soon")
    with pytest.raises(ValueError, match="must be a number of seconds"):
        link.load()


def test_a_refusal_is_not_repeated(link):
    link.script = lambda exchange: exchange.first and exchange.refuse(403)
    with pytest.raises(loadcombine.Error, match=r"403|Forbidden") as raised:
        link.load()
    assert "attempts" not in str(raised.value)


def test_a_request_that_stalls_is_repeated(server):
    server.script = at_first_sight(lambda exchange: exchange.first and server.has_ended.wait(60))
    options = {"client_kwargs": {"timeout": aiohttp.ClientTimeout(sock_read=0.15)}}
    np.testing.assert_equal(loadcombine.load(server.url + PATH, storage_options=options), VALUES)


@pytest.mark.parametrize("way", ["cut", "capped"])
def test_a_short_body_is_continued(link, way):
    most = 700_001

    def script(exchange):
        if len(exchange.body) > most and way == "cut":
            exchange.cut = most
        elif len(exchange.body) > most:
            exchange.body, last = exchange.body[:most], exchange.first + most - 1
            exchange.headers["Content-Range"] = f"bytes {exchange.first}-{last}/{len(FILE)}"

    link.script = script
    np.testing.assert_equal(link.load(), VALUES)
    assert sum(len(each.body[: each.cut]) for each in link.log) < 1.5 * len(FILE)


def test_bytes_from_another_offset_are_refused(link):
    def script(exchange):
        if exchange.first:
            exchange.headers["Content-Range"] = f"bytes 0-{len(exchange.body) - 1}/{len(FILE)}"

    link.script = script
    with pytest.raises(loadcombine.Error, match=r"asked for bytes from offset \d+, and got"):
        link.load()


@pytest.mark.parametrize("newer", [NEWER_FILE, FILE + b"x", FILE[:100]], ids=len)
def test_a_file_that_is_replaced_is_an_error(link, newer):
    def replace(_):
        link.files[PATH], link.etag = newer, '"two"'

    link.script = replace
    with pytest.raises(loadcombine.Error, match="changed while it was being read") as raised:
        link.load()
    assert raised.value.kind == "changed"


def test_a_file_that_is_rewritten_under_its_last_answer_is_an_error(server):
    def script(exchange):
        if exchange.first and exchange.first + len(exchange.body) == len(FILE):
            exchange.body, server.etag = NEWER_FILE[exchange.first :], '"two"'

    server.script = script
    with pytest.raises(loadcombine.Error, match="changed while it was being read"):
        loadcombine.load(server.url + PATH)


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_replica_that_has_a_newer_file_is_not_used(server, validator):
    requests = itertools.count()

    def script(exchange):
        if exchange.status == 206 and next(requests) % 3 > 0:
            exchange.headers |= {"ETag": '"two"', "Last-Modified": LATER}
            exchange.body = NEWER_FILE[exchange.first :][: len(exchange.body)]
        if validator != "ETag":
            exchange.headers.pop("ETag", None)

    server.script = script
    np.testing.assert_equal(loadcombine.load(server.url + PATH), VALUES)


def test_replicas_with_one_date_all_serve_the_file(server):
    etags = itertools.cycle(['"inode-1"', 'W/"inode-2"', '"inode-3"'])
    server.script = lambda exchange: exchange.headers.update(ETag=next(etags))
    with loadcombine.open(server.url + PATH) as reader:
        np.testing.assert_equal(reader["a"], VALUES["a"])
        server.script = lambda exchange: exchange.headers.update(ETag='"inode-3"')
        np.testing.assert_equal(reader["c"], VALUES["c"])


def test_a_connection_that_is_tied_to_another_replica_is_given_up(server):
    replica_of = {}

    def script(exchange):
        connection = threading.current_thread()
        if replica_of.setdefault(connection, len(replica_of) % 2) == 1:
            exchange.headers |= {"ETag": '"two"', "Last-Modified": LATER}
        elif len(replica_of) == 1:
            exchange.headers["Connection"] = "close"

    server.files[PATH], server.script = save({"a": VALUES["a"][:16400]}), script
    assert loadcombine.load(server.url + PATH)["a"][-1] == 16399


@pytest.mark.parametrize("way", ["whole", "each range", "stored", "large ranges", "if allowed"])
def test_a_server_that_compresses(server, way):
    data = save({"a": VALUES["a"][:100_000]})
    server.files[PATH] = gzip.compress(data, 1) if way == "stored" else data

    def script(exchange):
        if exchange.status == 404 or (way == "large ranges" and len(exchange.body) <= 1 << 16):
            return
        if way == "if allowed" and "gzip" not in exchange.request_headers["Accept-Encoding"]:
            return
        if way == "whole":
            exchange.status, exchange.body = 200, data
            exchange.headers.pop("Content-Range", None)
        if way != "stored":
            exchange.body = gzip.compress(exchange.body, 1)
        exchange.headers |= {"Content-Encoding": "gzip", "ETag": 'W/"one-gzip"'}

    server.script = script
    np.testing.assert_equal(loadcombine.load(server.url + PATH), {"a": VALUES["a"][:100_000]})


SIGNATURE = "Credential=key%2F2024%2Fs3&Signature=hunter2%2B%3D%7e&name=%22m%22%3B"


def test_a_signed_url_is_sent_as_it_is_written(server):
    target = f"/models/a%3Db%7E.safetensors?{SIGNATURE}"
    server.files[target.partition("?")[0]] = FILE
    server.script = lambda exchange: setattr(exchange, "drops", len(server.log) <= 2)
    np.testing.assert_equal(loadcombine.load(server.url + target), VALUES)
    assert {exchange.target for exchange in server.log} == {target}


@pytest.mark.parametrize("failure", [401, 404, 503, "dropped", "redirects"])
def test_no_message_has_a_secret(server, monkeypatch, failure):
    def script(exchange):
        exchange.drops = failure == "dropped"
        exchange.refuse(302 if failure == "redirects" else failure, Location=exchange.target)

    monkeypatch.setenv("LOADCOMBINE_RETRY_SECONDS", "0")
    server.script = script
    url = server.url.replace("//", "//me:hunter2@hunter2@") + f"{PATH}?x=a b&{SIGNATURE}"
    with pytest.raises(loadcombine.Error, match=f"^{server.url}{PATH}: ") as raised:
        loadcombine.load(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("query", "on_shards"), [("?download=true", ""), ("?sv=a%2Bb",) * 2])
def test_an_index_with_a_query_finds_its_shards(server, query, on_shards):
    index = {"weight_map": {name: f"{name}.safetensors" for name in VALUES}}
    server.files = {f"/m/{name}.safetensors": save({name: VALUES[name]}) for name in VALUES}
    server.files["/m/model.safetensors.index.json"] = json.dumps(index).encode()
    loaded = loadcombine.load(f"{server.url}/m/model.safetensors.index.json{query}")
    np.testing.assert_equal(loaded, VALUES)
    assert f"/m/a.safetensors{on_shards}" in {exchange.target for exchange in server.log}


@pytest.mark.parametrize("level", ["request", "session"])
def test_a_redirect_keeps_its_signature_and_gets_no_token(server, level):
    headers = {"headers": {"Authorization": "Bearer hunter2"}}
    options = headers if level == "request" else {"client_kwargs": headers}
    with serving({"/blob": FILE}) as cdn:
        location = f"{cdn.url}/blob?{SIGNATURE}"
        server.script = lambda each: each.target == PATH and each.refuse(302, Location=location)
        loaded = loadcombine.load(server.url + PATH, storage_options=options)
    np.testing.assert_equal(loaded, VALUES)
    assert {each.request_headers["Authorization"] for each in server.log} == {"Bearer hunter2"}
    assert {each.request_headers["Authorization"] for each in cdn.log} == {None}
    assert {each.target for each in cdn.log} == {f"/blob?{SIGNATURE}"}
    assert [each.target for each in server.log].count(PATH) == 1


def test_a_redirect_that_has_expired_is_asked_for_again(server):
    server.files["/blob"], valid = FILE, ["/blob?1"]

    def script(exchange):
        if exchange.target == PATH:
            exchange.refuse(302, Location=valid[0])
        elif exchange.target != valid[0]:
            exchange.refuse(403)

    server.script = script
    with loadcombine.open(server.url + PATH) as reader:
        valid[0] = "/blob?2"
        np.testing.assert_equal(reader["c"], VALUES["c"])


@pytest.mark.parametrize("link", ["s3"], indirect=True)
def test_a_signature_is_reused_until_it_is_refused(link):
    def invocation(exchange):
        return exchange.request_headers["amz-sdk-invocation-id"]

    link.load()
    assert len({invocation(each) for each in link.log if each.target == PATH}) == 1
    assert "range" not in link.log[0].request_headers["Authorization"]

    link.log.clear()
    link.script = lambda each: (
        each.first and invocation(each) == invocation(link.log[0]) and each.refuse(403)
    )
    np.testing.assert_equal(link.load(), VALUES)


def test_one_request_finds_a_small_file_and_reads_it(link):
    link.files[PATH] = save({"a": np.int8([7])})
    assert link.load()["a"].tolist() == [7]
    assert [each.target for each in link.log].count(PATH) == 1


@pytest.fixture
def ctrl_c():
    """Sends the signal once, from any thread. The load must end before any time-out would."""
    once = threading.Lock()
    main = threading.main_thread().ident
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    start = time.monotonic()
    yield lambda: once.acquire(blocking=False) and signal.pthread_kill(main, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, handler)
    assert time.monotonic() - start < 14


@pytest.mark.parametrize("wait", ["opening", "reading", "backoff"])
def test_ctrl_c_ends_a_wait(link, ctrl_c, wait):
    def script(exchange):
        if wait == "opening" or exchange.first:
            threading.Timer(0.05, ctrl_c).start()
            exchange.refuse(503, Retry_After="25")
            if wait != "backoff":
                link.has_ended.wait(60)

    link.script = script
    with pytest.raises(KeyboardInterrupt):
        link.load()


@pytest.fixture
def blocking_store():
    """A file system with no event loop, whose `before_read` gets each read's offset."""

    class Blocking(fsspec.get_filesystem_class("memory")):
        protocol, store = "blocking", {}

        def cat_file(self, path, start=None, end=None, **options):
            Blocking.before_read(start)
            return super().cat_file(path, start, end, **options)

    fsspec.register_implementation("blocking", Blocking, clobber=True)
    Blocking().pipe("blocking://m.safetensors", FILE)
    return Blocking


def test_any_other_store_is_retried(blocking_store):
    failures = [ConnectionResetError(), TimeoutError()]

    def fail(_):
        if failures:
            raise failures.pop()

    blocking_store.before_read = fail
    np.testing.assert_equal(loadcombine.load("blocking://m.safetensors"), VALUES)
    assert not failures


def test_ctrl_c_does_not_wait_for_a_client_that_blocks(blocking_store, ctrl_c):
    has_ended = threading.Event()

    def hang(start):
        if start > 1 << 20 and threading.current_thread() is not threading.main_thread():
            ctrl_c()
            has_ended.wait(60)

    blocking_store.before_read = hang
    with pytest.raises(KeyboardInterrupt):
        list(loadcombine.stream("blocking://m.safetensors"))
    has_ended.set()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a key and a self-signed certificate for the loopback address."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", path, "-out", path]
    subprocess.run(["openssl", *request.split(), *names, *files], check=True, capture_output=True)
    return str(path)


def test_https_trusts_only_the_certificates_that_it_is_given(certificate):
    with serving({PATH: FILE}, certificate) as server:
        options = {"ssl": ssl.create_default_context(cafile=certificate)}
        np.testing.assert_equal(
            loadcombine.load(server.url + PATH, storage_options=options), VALUES
        )
        with pytest.raises(loadcombine.Error, match="CERTIFICATE_VERIFY_FAILED"):
            loadcombine.load(server.url + PATH)


@pytest.mark.parametrize("link", ["s3"], indirect=True)
def test_a_signed_request_is_replayed_over_tls(link, certificate):
    with serving({PATH: FILE}, certificate) as server:
        options = {"endpoint_url": server.url, "key": "dummy", "secret": "dummy"}
        options["client_kwargs"] = {"verify": certificate}
        np.testing.assert_equal(loadcombine.load(f"s3:/{PATH}", storage_options=options), VALUES)
    requests = [each.request_headers for each in server.log if each.target == PATH]
    assert len(requests) > 1
    assert len({headers["amz-sdk-invocation-id"] for headers in requests}) == 1


def test_no_request_passes_by_a_proxy(server):
    with serving({server.url + PATH: FILE}) as proxy:
        loaded = loadcombine.load(server.url + PATH, storage_options={"proxy": proxy.url})
    np.testing.assert_equal(loaded, VALUES)
    assert server.log == []


def test_a_connection_that_was_closed_while_idle_costs_no_retry(server, monkeypatch):
    monkeypatch.setenv("LOADCOMBINE_RETRY_SECONDS", "0")
    with loadcombine.open(server.url + PATH) as reader:
        server.script = lambda exchange: setattr(exchange, "cut", len(exchange.body))
        np.testing.assert_equal(dict(reader), VALUES)
