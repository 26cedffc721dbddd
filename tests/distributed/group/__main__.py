"""One rank: FRAMEWORK RANK SIZE FOLDER. FOLDER/RANK.json gets each scenario's failure, or null."""

import json
import signal
import sys
import traceback
import warnings
from pathlib import Path

from distributed.group.job import JOBS, scenarios

from loadcombine import LoadWarning
from loadcombine._ranks import coordinator, group


def main(framework, rank, size, folder):
    warnings.filterwarnings("error", category=LoadWarning)
    group.SEGMENT_BYTES = 1 << 20  # So that a small model has many.
    coordinator.HEARTBEAT_SECONDS = 0.05  # So that they come at every stage.
    outcomes = {}
    with JOBS[framework](rank, size, folder) as job:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        for name, scenario in scenarios(framework).items():
            try:
                scenario(job)
                outcomes[name] = None
            except Exception:
                outcomes[name] = traceback.format_exc()
                print(f"rank {rank}, {name}: {outcomes[name]}", file=sys.stderr)
            job.check_group()
    (folder / f"{rank}.json").write_text(json.dumps(outcomes))


main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
