"""`group=` on real ranks with gloo. A launch is slow, so each runs all the scenarios in group/."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest
from distributed.group.job import scenarios
from support.ranks import run_ranks

QUICK = [("torch", 4), ("paddle", 2)]
CASES = [
    (framework, size, name)
    for framework in ("torch", "paddle")
    for size in (2, 4)
    for name in scenarios(framework)
]


@pytest.fixture(scope="module")
def outcomes_of(tmp_path_factory):
    launched = {}

    def outcomes(framework, size):
        if (framework, size) not in launched:
            launched[framework, size] = None
            folder = tmp_path_factory.mktemp(f"{framework}-{size}")
            command = [sys.executable, "-m", "distributed.group", framework]
            tests = Path(__file__).parents[1]
            run_ranks(size, lambda rank: [*command, str(rank), str(size), folder], 600, cwd=tests)
            files = (folder / f"{rank}.json" for rank in range(size))
            launched[framework, size] = [json.loads(file.read_text()) for file in files]
        assert launched[framework, size], "the launch failed, as its first test shows"
        return launched[framework, size]

    return outcomes


@pytest.mark.parametrize(("framework", "size", "scenario"), CASES)
def test_scenario(framework, size, scenario, outcomes_of, request):
    if (framework, size) not in QUICK and not request.config.option.long:
        pytest.skip("a further launch is slow; pass --long")
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"{framework} is not installed")
    for rank, outcomes in enumerate(outcomes_of(framework, size)):
        assert outcomes[scenario] is None, f"rank {rank}: {outcomes[scenario]}"
