"""The stores themselves, since other tests and the benchmark rely on their counts and faults."""

import http.client
import random
import urllib.request

import pytest
from support.network.http_store import http_store

DATA = random.Random(1).randbytes(3 << 20)


@pytest.fixture(scope="module", params=["folder", "relay"])
def store(request, start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "data").write_bytes(DATA)
    origin = start(http_store(folder))
    port = int(origin.url.rpartition(":")[2])
    return origin if request.param == "folder" else start(http_store(port))


def get(store, wanted):
    request = urllib.request.Request(f"{store.url}/data", headers={"Range": f"bytes={wanted}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def test_ranges_are_served_and_counted(store):
    store.link.reset()
    ranges = {"5-9": DATA[5:10], "7-": DATA[7:], "-3": DATA[-3:], "1-99999999": DATA[1:]}
    assert {wanted: get(store, wanted) for wanted in ranges} == ranges
    assert (store.link.requests, store.link.bytes_sent) == (4, sum(map(len, ranges.values())))


def test_a_seed_repeats_its_failures_and_they_are_of_three_kinds(store):
    def outcome():
        try:
            return get(store, "0-99")
        except (OSError, http.client.HTTPException) as error:
            return type(error).__name__

    runs = []
    store.link.failure_share = 0.5
    for _ in range(2):
        store.link.reset()
        runs.append([outcome() for _ in range(30)])
    store.link.failure_share = 0
    assert runs[0] == runs[1]
    assert set(runs[0]) == {DATA[:100], "HTTPError", "RemoteDisconnected", "IncompleteRead"}
    assert store.link.failures == 30 - runs[0].count(DATA[:100])
