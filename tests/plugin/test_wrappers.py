"""The Python functions that the plugin wraps, each beside the same Paddle without the plugin."""

import functools
import inspect
import pickle
from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddle.jit import translated_layer
from support.records import Tensor, dense_record

import loadcombine.paddle as plugin
from loadcombine._adapters.paddle import shapes

IS_PIR = (
    paddle.__version__ >= "3" and paddle.get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"]
)
needs_pir = pytest.mark.skipif(not IS_PIR, reason="load_vars is wrapped only for .json programs")
needs_pdmodel = pytest.mark.skipif(IS_PIR, reason="jit.load is wrapped only for .pdmodel programs")

NAMES = [
    (translated_layer, "_load_persistable_vars"),
    (translated_layer, "_load_persistable_vars_by_program"),
]
if paddle.__version__ >= "3":
    NAMES += [(paddle.static.pir_io, "load_vars_pir"), (paddle.static.io, "load_vars_pir")]
    NAMES += [(paddle.jit.pir_translated_layer, "_load_pir_parameter_vars")]

STORED = {"b": [7.0, 8.0], "w": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]}


@pytest.fixture(autouse=True)
def _start_disabled():
    plugin.disable()


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error), str(error), type(error.__context__)


def fail(*_):
    raise LookupError("a failure of the test's own")


def described(function):
    return (
        function,
        pickle.loads(pickle.dumps(function)),
        inspect.signature(function),
        inspect.getfullargspec(function),
        inspect.getsource(function),
        [getattr(function, name) for name in (*functools.WRAPPER_ASSIGNMENTS, "__defaults__")],
    )


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_a_function_looks_the_same_and_is_restored(module, name, served):
    function = getattr(module, name)
    expected = described(function)
    parts = function.__code__, function.__kwdefaults__, dict(vars(function))
    for _ in range(2):
        with served():
            plugin.enable()
            assert function.__code__ is not parts[0]
            assert described(getattr(module, name)) == expected
        plugin.disable()
        assert described(getattr(module, name)) == expected
        assert (function.__code__, function.__kwdefaults__, vars(function)) == parts


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_wrong_arguments_raise_paddles_errors(module, name, served):
    function = getattr(module, name)
    first = next(iter(inspect.signature(function).parameters))
    calls = [functools.partial(function, *["absent"] * count) for count in range(7)]
    calls += [lambda: function(1, 2, unknown=3), lambda: function(1, 2, **{first: 3})]
    expected = list(map(outcome, calls))
    assert all(issubclass(error, Exception) for error, *_ in expected)
    with served():
        assert list(map(outcome, calls)) == expected


def test_another_librarys_patch_outlives_disable(served, monkeypatch):
    with served():
        monkeypatch.setattr(*NAMES[0], fail)
    assert getattr(*NAMES[0]) is fail


def test_a_function_that_cannot_be_wrapped_is_one_warning(served, monkeypatch, capsys):
    monkeypatch.setattr(*NAMES[0], functools.partial(getattr(*NAMES[0])))
    monkeypatch.setattr(shapes, "_warned", set())
    with served():
        plugin.enable()
        assert hasattr(getattr(*NAMES[1]), "__wrapped__")
    assert capsys.readouterr().err.count("loadcombine: warning") == 1


class Model:
    """A program of two parameters, set to zero, and a file of STORED."""

    def __init__(self, folder, w_shape=(3, 2)):
        self.folder, self.executor = str(folder), paddle.static.Executor(paddle.CPUPlace())
        self.program, startup = paddle.static.Program(), paddle.static.Program()
        zero = paddle.nn.initializer.Constant(0)
        with paddle.static.program_guard(self.program, startup):
            self.variables = [
                paddle.create_parameter(shape, "float32", attr=paddle.ParamAttr(name, zero))
                for name, shape in [("w", list(w_shape)), ("b", [2])]
            ]
        self.executor.run(startup)
        records = (dense_record(Tensor.of(np.float32(values))) for values in STORED.values())
        (folder / "params").write_bytes(b"".join(records))

    def load(self, variables, filename="params"):
        return paddle.static.load_vars(
            self.executor, self.folder, self.program, vars=variables, filename=filename
        )

    def tensor(self, name):
        return paddle.static.global_scope().find_var(name).get_tensor()

    def values(self):
        return {name: np.array(self.tensor(name)).tolist() for name in STORED}

    def give_w_an_earlier_models_shape(self):
        self.tensor("w").set(np.zeros((5, 5), np.float32), paddle.CPUPlace())


def on_a_new_model(folder, call):
    """What the call gives, and what the parameters are after it."""
    with paddle.static.scope_guard(paddle.static.Scope()):
        model = Model(folder)
        model.give_w_an_earlier_models_shape()
        return outcome(lambda: call(model)), model.values()


class OnePass:
    """Iterable only once, although it is no iterator, and with no truth value."""

    __bool__ = fail

    def __init__(self, items):
        self.items = list(items)

    def __iter__(self):
        while self.items:
            yield self.items.pop()


ITERABLES = {
    "list": list,
    "tuple": tuple,
    "doubled": lambda variables: variables * 2,
    "iterator": iter,
    "filter": lambda variables: filter(lambda variable: variable.persistable, variables),
    "generator": lambda variables: (variable for variable in variables),
    "dict values": lambda variables: dict(enumerate(variables)).values(),
    "one pass": OnePass,
}


@pytest.mark.usefixtures("static_mode")
@pytest.mark.parametrize("kind", ITERABLES)
def test_load_vars_takes_any_iterable_and_checks_its_shapes(kind, tmp_path, served):
    def call(model):
        return model.load(ITERABLES[kind](model.variables))

    assert on_a_new_model(tmp_path, call) == (None, STORED)
    with served(loads=1, errors=1):
        assert on_a_new_model(tmp_path, call) == (None, STORED)
        with pytest.raises(ValueError, match=r"\[3, 2\] where \[2, 3\]"):
            call(Model(tmp_path, w_shape=(2, 3)))


def then_fail(variables):
    yield from variables
    fail()


WRONG_CALLS = {
    "a number": lambda m: m.load(5),
    "zero": lambda m: m.load(0),
    "a string": lambda m: m.load("w"),
    "names": lambda m: m.load(["w", "b"]),
    "an array": lambda m: m.load(np.zeros(2)),
    "None among them": lambda m: m.load(iter([*m.variables, None])),
    "an unknown variable": lambda m: m.load([SimpleNamespace(name="absent")]),
    "a generator that raises": lambda m: m.load(then_fail(m.variables)),
    "no folder": lambda m: paddle.static.load_vars(m.executor, None, m.program, m.variables),
    "no program": lambda m: paddle.static.load_vars(m.executor, m.folder, 5, then_fail([])),
}


@pytest.mark.usefixtures("static_mode")
@pytest.mark.parametrize("kind", WRONG_CALLS)
def test_load_vars_raises_paddles_errors(kind, tmp_path, served):
    expected = on_a_new_model(tmp_path, WRONG_CALLS[kind])
    assert issubclass(expected[0][0], Exception)
    with served():
        assert on_a_new_model(tmp_path, WRONG_CALLS[kind]) == expected


@pytest.mark.usefixtures("static_mode")
@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.load([]),
        lambda m: m.load(iter([])),
        lambda m: m.load([], "absent"),
        lambda m: m.load(m.variables, "absent"),
        lambda m: m.load(m.variables, "."),
        lambda m: m.load(m.variables[1:]),
    ],
    ids=["no variables", "a spent iterator", "nothing", "no file", "a folder", "too few variables"],
)
def test_a_load_that_paddle_refuses_raises_the_same_type(call, tmp_path, request):
    (expected, *_), _ = on_a_new_model(tmp_path, call)
    request.addfinalizer(plugin.disable)
    plugin.enable()
    (raised, *_), _ = on_a_new_model(tmp_path, call)
    assert raised is expected


@pytest.mark.usefixtures("static_mode")
def test_an_iterator_is_consumed_only_as_far_as_paddle_goes(tmp_path, served):
    def call(model):
        variables = iter([model.variables[0], None, "the rest"])
        return outcome(lambda: model.load(variables)), list(variables)

    expected = on_a_new_model(tmp_path, call)
    assert expected[0][1] == ["the rest"]
    with served():
        assert on_a_new_model(tmp_path, call) == expected


@needs_pir
@pytest.mark.usefixtures("static_mode")
def test_every_form_of_the_call_is_served_by_a_name_imported_earlier(tmp_path, served):
    from paddle.static.pir_io import load_vars_pir as load

    calls = [
        lambda m: load(m.executor, m.folder, m.program, iter(m.variables), "params"),
        lambda m: load(m.executor, m.folder, m.program, None, "params"),
        lambda m: load(m.executor, m.folder, m.program, filename="params", vars=iter(m.variables)),
        lambda m: load(
            filename="params", main_program=m.program, dirname=m.folder, executor=m.executor
        ),
    ]
    assert [on_a_new_model(tmp_path, call) for call in calls] == [(None, STORED)] * 4
    with served(loads=4):
        assert [on_a_new_model(tmp_path, call) for call in calls] == [(None, STORED)] * 4


@needs_pir
@pytest.mark.usefixtures("static_mode")
@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize("attributes", [{}, {"shape": None}, {"shape": "wide"}, {"shape": 3}])
def test_a_variable_with_no_usable_shape_still_loads(container, attributes, tmp_path, served):
    def call(model):
        return model.load(container([SimpleNamespace(name=name, **attributes) for name in STORED]))

    assert on_a_new_model(tmp_path, call) == (None, STORED)
    with served(loads=1):
        assert on_a_new_model(tmp_path, call) == (None, STORED)


@pytest.mark.usefixtures("static_mode")
def test_a_generator_may_load_another_model(tmp_path, served):
    def variables(model):
        for variable in model.variables:
            yield variable
            assert on_a_new_model(tmp_path, lambda m: m.load(m.variables)) == (None, STORED)

    model = Model(tmp_path, w_shape=(2, 3))
    with served(loads=2, errors=1), pytest.raises(ValueError, match=r"where \[2, 3\]"):
        model.load(variables(model))


@pytest.mark.usefixtures("static_mode")
def test_load_vars_survives_a_failure_of_our_own(tmp_path, served, monkeypatch):
    monkeypatch.setattr(shapes, "_declaration_of", fail)
    with served(loads=1):
        assert on_a_new_model(tmp_path, lambda m: m.load(m.variables)) == (None, STORED)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    paddle.jit.save(paddle.nn.Linear(3, 2), str(folder / "m"), [paddle.static.InputSpec([1, 3])])
    return folder


@needs_pdmodel
@pytest.mark.parametrize("is_broken", [False, True], ids=["declared", "our failure"])
def test_jit_loads_helpers_return_paddles_values(export, is_broken, served, monkeypatch):
    holder = translated_layer._construct_program_holders(str(export), "m.pdmodel")["forward"]
    folder, info, file = str(export), str(export / "m.pdiparams.info"), "m.pdiparams"
    by_info, by_program = (getattr(*name) for name in NAMES[:2])

    def results():
        loaded = [
            by_info(folder, info, holder, file),
            by_info(folder, info, params_filename=file, program_holder=holder),
            by_program(folder, holder, file),
            by_program(params_filename=file, program_holder=holder, model_path=folder),
        ]
        return [
            (name, type(tensor), tensor.stop_gradient, tensor.tolist())
            for tensors in loaded
            for name, tensor in tensors.items()
        ]

    expected = results()
    assert len(expected) == 8
    if is_broken:
        monkeypatch.setattr(shapes, "_declaration_of", fail)
    with served(loads=4):
        assert results() == expected
