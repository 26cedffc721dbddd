import functools

import pytest
import razdel
from support import prose
from support.taggers import navec_pack, pack_of

import loadcombine


@pytest.fixture(scope="session")
def sentences(request):
    """As many different Russian sentences as --strings says, spread over all of the fortunes."""
    count = request.config.getoption("--strings")
    sayings = prose.fortunes("ru")
    chosen = sayings[:: max(len(sayings) // count, 1)]
    found = dict.fromkeys(s.text for saying in chosen for s in razdel.sentenize(saying) if s.text)
    assert len(found) >= min(count, 2000)
    return list(found)[:count]


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taggers")
    return functools.cache(
        lambda kind: loadcombine.convert(pack_of(kind), folder / kind, navec=navec_pack()).path
    )
