"""What is compared with what, and the goals that the project sets itself."""

from dataclasses import replace

from compare.case import Case
from compare.contenders import (
    AS_USUALLY_CALLED,
    LIMIT,
    MAPPING_PEERS,
    STOCK,
    Contender,
    Runner,
    in_torch,
    limit,
    ours,
    own_readers,
    owning_peers,
    paddle,
    safetensors,
    served_and_stock,
)
from compare.goals import (
    EVERY_PEER,
    Goal,
    leaves_the_files_cached,
    memory_share,
    memory_within,
    restarts_read_nothing,
    speedup,
)
from compare.inputs import OCR_MODELS, PRETRAINED
from compare.network_cases import NETWORK
from compare.states import (
    COLD,
    COLD_AND_IDLE,
    FIRST,
    FIRST_IN_PLACE,
    REPEATED,
    RESTARTS,
    SECOND,
    State,
)

PADDLE = "Paddle"
SAFETENSORS = "safetensors"


def _kernels(job: str, workload: str, goal: float, *more: Contender) -> Case:
    reference = None if job in ("kernel", "memory") else PADDLE
    contenders = ours(job), paddle(job), *more
    return Case(REPEATED, contenders, (speedup(PADDLE, goal),), workload, reference)


def _first(job: str, workload: str, goal: float) -> Case:
    return replace(_kernels(job, workload, goal), state=FIRST)


def _predictor(state: State) -> Case:
    plugin, stock = paddle("predictor_plugin", "with the plugin"), paddle("predictor")
    mapping = paddle("predictor_map", "with the plugin, map", "indexed")
    return Case(state, (plugin, stock, mapping), reference=PADDLE)


def _inspect(workload: str) -> Case:
    contenders = paddle("inspect", "loadcombine inspect"), paddle("parse_program")
    return Case(REPEATED, contenders, (speedup(PADDLE, 10),), workload)


def _checkpoint(form: str, goal: float, state: State) -> Case:
    idle = state is FIRST
    contenders = ours("checkpoint", form=form), limit("read", idle), *own_readers(form, idle)
    return Case(state, contenders, (speedup(AS_USUALLY_CALLED, goal), speedup(EVERY_PEER, goal)))


def _crcs(state: State) -> Case:
    unverified = ours("checkpoint_unverified", "unverified", "pt")
    contenders = ours("checkpoint", form="pt"), unverified
    goals = (speedup(unverified.label, 1 / 1.2),)
    return Case(state, contenders, goals, alternates=state is REPEATED)


_KERNELS = ours("kernel"), paddle("kernel")
_INDEXED = ours("auto", "loadcombine, indexed", "indexed")


def _jobs(is_large: bool) -> dict[str, Case]:
    """What users run. Paddle reads no shards, so it gets the large model as one file."""
    load = ours("checkpoint", form="safetensors") if is_large else ours("kernel")
    peers = [p for p in owning_peers(cold=True) if p.form == "safetensors" or not is_large]
    limits = limit("cache"), limit("direct", label="the limit, around the cache")
    buffer_mib = 512 if is_large else 64
    stream = replace(in_torch("stream"), knobs={"BUFFER": (f"{buffer_mib}M",)})
    # PyTorch's allocator gives a module small pages.
    reread = replace(limit("reread"), form="safetensors", knobs={"HUGE_PAGES": ("0",)})
    equal = replace(ours("diff", "equal dtypes"), second_form="safetensors")
    across = replace(ours("diff_cast", "across dtypes"), second_form="bfloat16.safetensors")
    # A combined file may have no names, and its records would then pair by position.
    renamed = ours("diff_content", "by content", "safetensors")
    by_content = replace(renamed, second_form="safetensors")

    def beside_safetensors(state: State, job: str, ratio: float, *more: Goal) -> Case:
        goals = speedup(SAFETENSORS, ratio), *more
        reference = SAFETENSORS if job in ("cast", "convert") else None
        return Case(state, (in_torch(job), safetensors(job)), goals, reference=reference)

    def merge(runner: Runner, form: str, tool: str) -> Case:
        stock = Contender(tool, runner, "merge_stock", form, is_peer=True)
        goals = speedup(tool, 2), memory_within(256_000_000)
        return Case(FIRST, (Contender("loadcombine", runner, "merge", form), stock), goals)

    cases = {
        "fill": beside_safetensors(FIRST_IN_PLACE, "fill", 1.5, memory_within(64_000_000)),
        "fill-again": Case(SECOND, (in_torch("fill"), reread), (speedup(LIMIT, 0.9),)),
        "bfloat16": beside_safetensors(FIRST, "cast", 1.4, memory_share(SAFETENSORS, 1 / 3)),
        # A loop still holds one tensor while it is given the next.
        "stream": Case(
            FIRST,
            (stream, in_torch("load", "load")),
            (speedup("load", 1 / 1.15), memory_within(buffer_mib << 20, tensors=2)),
        ),
        "map-cached": beside_safetensors(FIRST_IN_PLACE, "map", 1),
        "map-cold": beside_safetensors(COLD, "map", 1.5),
        "restarts": Case(
            RESTARTS, (load, paddle("kernel")), (speedup(PADDLE, 2), restarts_read_nothing)
        ),
        "cold": Case(
            COLD,
            (load, paddle("kernel"), *limits, *peers),
            (speedup(PADDLE, 2.5), speedup(EVERY_PEER, 1), leaves_the_files_cached),
        ),
        "convert": beside_safetensors(FIRST, "convert", 1),
        "merge-torch": merge(Runner.TORCH, "torch-distcp", "dcp_to_torch_save"),
        "merge-paddle": merge(Runner.PADDLE_IO, "paddle-distcp", "merge_sharded_state_dict"),
        "diff": Case(FIRST_IN_PLACE, (across, equal), (speedup(equal.label, 0.5),)),
        "diff-content": Case(FIRST_IN_PLACE, (by_content, equal), (speedup(equal.label, 0.2),)),
    }
    if is_large:
        return {f"{name}-large": replace(case, workload="large") for name, case in cases.items()}
    return cases


JOBS, LARGE_JOBS = _jobs(is_large=False), _jobs(is_large=True)


def _paddle_io(job: str, *goals: Goal) -> Case:
    return Case(FIRST, served_and_stock(Runner.PADDLE_IO, job, "pdparams"), goals)


def _host(runner: Runner, state: State, workload: str, goal: float) -> Case:
    contenders = served_and_stock(runner, "load", PRETRAINED)
    return Case(state, contenders, (speedup(STOCK, goal),), workload, reference=STOCK)


def _verify(workload: str) -> Case:
    jobs = {"loadcombine verify": "verify", "with --scan": "scan", "openssl dgst": "openssl"}
    contenders = [
        Contender(label, Runner.VERIFY, job, "safetensors") for label, job in jobs.items()
    ]
    return Case(REPEATED, tuple(contenders), (speedup("openssl dgst", 0.9),), workload)


HOSTS = {
    "paddle-load": _paddle_io("load", speedup(STOCK, 4)),
    "paddle-save": _paddle_io("save", speedup(STOCK, 2), memory_within(64_000_000)),
    "from-pretrained": _host(Runner.TRANSFORMERS, FIRST_IN_PLACE, "bert", 1 / 1.1),
    "from-pretrained-cold": _host(Runner.TRANSFORMERS, COLD, "bert", 1.3),
    "from-pretrained-qwen": _host(Runner.TRANSFORMERS, FIRST_IN_PLACE, "qwen", 1 / 1.1),
    "from-pretrained-qwen-cold": _host(Runner.TRANSFORMERS, COLD, "qwen", 1.3),
    "vllm": _host(Runner.VLLM, FIRST_IN_PLACE, "qwen", 1 / 1.1),
    "vllm-cold": _host(Runner.VLLM, COLD, "qwen", 1.5),
}

QUICK = {
    "first": Case(
        FIRST,
        (*_KERNELS, limit("read", idle=True), *owning_peers(idle=True)),
        (speedup(PADDLE, 1.5), speedup(EVERY_PEER, 1)),
    ),
    "repeated": Case(
        REPEATED,
        (*_KERNELS, limit("read"), *owning_peers()),
        (speedup(PADDLE, 5), speedup(LIMIT, 0.9), speedup(EVERY_PEER, 1)),
    ),
    "cold": JOBS["cold"],
    "map": Case(REPEATED, (ours("map", form="indexed"), *MAPPING_PEERS)),
    # Paddle's cast is wrong for some tiny values: see docs/reference/paddle.md.
    "fp16": Case(
        REPEATED,
        (ours("fp16"), replace(paddle("fp16"), is_exact=False), limit("cast")),
        (speedup(PADDLE, 20),),
        casts_to_float16=True,
    ),
    "memory": _kernels("memory", "model", 5, limit("memcpy")),
    **{
        name: replace(_kernels("kernel", name, 2, limit("reread")), alternates=True)
        for name in OCR_MODELS
    },
    "tiny": _kernels("kernel", "tiny", 5),
    "vocab": _kernels("vocab", "vocab", 5),
    "save": _kernels("save", "model", 2, limit("write")),
}

CASES = {
    **QUICK,
    **JOBS,
    **LARGE_JOBS,
    **HOSTS,
    **NETWORK,
    "repeated-alternating": Case(
        REPEATED, (ours("kernel"), limit("read")), (speedup(LIMIT, 0.9),), alternates=True
    ),
    "safetensors": _checkpoint("safetensors", 4, REPEATED),
    "safetensors-first": _checkpoint("safetensors", 4, FIRST),
    "torch": _checkpoint("pt", 3, REPEATED),
    "torch-first": _checkpoint("pt", 3, FIRST),
    "torch-crc": _crcs(REPEATED),
    "torch-crc-first": _crcs(FIRST),
    "save-synced": _kernels("save_synced", "model", 2, limit("write_synced")),
    "save-first": _first("save", "model", 2),
    **{f"{name}-first": _first("kernel", name, 2) for name in OCR_MODELS},
    **{
        f"{name}-cold": Case(
            COLD, (ours("direct", "mode direct"), ours("copy", "mode copy")), workload=name
        )
        for name in OCR_MODELS
    },
    "cold-modes": Case(
        COLD,
        (
            ours("auto"),
            _INDEXED,
            *(ours(mode, f"mode {mode}") for mode in ("copy", "direct")),
            limit("device", label="the disk alone"),
        ),
    ),
    "cold-first": Case(COLD_AND_IDLE, (*_KERNELS, limit("cache", idle=True))),
    "ten-times": Case(
        REPEATED,
        (ours("kernel"), replace(ours("kernel", "a tenth, for each byte"), workload="model")),
        (speedup("a tenth, for each byte", 1 / 1.15),),
        "large",
    ),
    "inspect-json": _inspect("deep-json"),
    "inspect-protobuf": _inspect("deep-protobuf"),
    "verified": Case(
        REPEATED, (_INDEXED, ours("unverified", "unverified", "indexed")), alternates=True
    ),
    "verify": _verify("model"),
    "verify-shards": _verify("large"),
    "map-untouched": Case(
        REPEATED, (ours("map_untouched", form="indexed"), paddle("kernel", form="indexed"))
    ),
    "python": Case(
        REPEATED,
        (paddle("python_load", "loadcombine.load"), ours("with_program", "our C++")),
        alternates=True,
    ),
    "predictor": _predictor(REPEATED),
    "predictor-first": _predictor(FIRST),
}

GROUPS = {
    "chart": ["first", "repeated", "cold"],
    "jobs": [*JOBS],
    "jobs-large": [*LARGE_JOBS],
    "hosts": [*HOSTS],
    "network": [*NETWORK],
}


def current_name(name: str) -> str:
    """Repeated loads were once called steady, and first loads rested."""
    return name.replace("steady", "repeated").replace("rested", "first")
