"""Every private TensorFlow name that profhooks relies on, and the one way that it patches anything.

Each holds for TensorFlow 1.15 to 2.22 unless it says otherwise, and tests/test_tf_internals.py notices when one goes.
Callers treat an error from here as a reason to stop profiling. TensorFlow is imported only inside functions.
"""

from __future__ import annotations

import enum
import functools
import gc
import inspect
import linecache
import re
import sys
import threading
from types import CodeType
from typing import Any, Callable, Iterator

# A MonitoredSession runs a dictionary: its caller's fetches under this key, and each hook's under that hook.
CALLERS_FETCHES = "caller"
# The collection of the op that hooks fetch to read the global step.
GLOBAL_STEP_READS = "global_step_read_op_cache"


class Patch:
    """Until `undo`, sends each call of a method, or of a module's function, to `around(original, *arguments)`."""

    def __init__(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        self._owner, self._name, self._is_undone = owner, name, False
        self._replaced = vars(owner).get(name)
        found = getattr(owner, name)
        # An object's class may be patched later, so a method that comes from there is looked up at each call.
        is_fixed = isinstance(owner, type) or self._replaced is not None

        @functools.wraps(found)
        def patched(*arguments: Any, **keywords: Any) -> Any:
            original = found if is_fixed else getattr(type(owner), name).__get__(owner)
            return original(*arguments, **keywords) if self._is_undone else around(original, *arguments, **keywords)

        self._patched = patched
        vars(patched)["_profhooks_patch"] = self
        setattr(owner, name, patched)

    def undo(self) -> None:
        """If someone has wrapped the method since, their wrapper calls this one, which stays and passes calls on."""
        self._is_undone = True
        patch: Patch | None = self
        while patch and patch._is_undone and vars(self._owner).get(self._name) is patch._patched:
            if patch._replaced is None:
                delattr(self._owner, self._name)
            else:
                setattr(self._owner, self._name, patch._replaced)
            patch = getattr(patch._replaced, "_profhooks_patch", None)


# Sessions


def base_session() -> Any:
    """The class of `run`, `close` and `make_callable` for every kind of session."""
    from tensorflow.python.client.session import BaseSession

    return BaseSession


def patch_callables_from_options(around: Callable[..., Any]) -> Patch:
    """Graph-mode Keras runs sessions through these, which take a `CallableOptions`."""
    return Patch(base_session(), "_make_callable_from_options", around)


def only_parses_metadata(run: Callable[..., Any]) -> bool:
    """Whether this is TensorFlow's own `run`, which calls nothing but `ParseFromString` on a `RunMetadata`."""
    return getattr(run, "__module__", "").endswith("python.client.session") and not hasattr(run, "__wrapped__")


def function_nodes(graph: Any, name: str) -> list[Any]:
    """The `NodeDef`s of a function in the graph's library. There are none for one that Python never saw."""
    function = graph._get_function(name)
    if function is None:
        return []
    return list((getattr(function, "cached_definition", None) or function.definition).node_def)


def session_config(session: Any) -> Any:
    """The session's `ConfigProto`, or None."""
    return getattr(session, "_config", None)


def calling_monitored_session() -> Any:
    """The object inside a MonitoredSession that is calling its hooks on this thread, or None."""
    return _calling_object("monitored_session.py", "_call_hook_before_run")


def _calling_object(file_name: str | tuple[str, ...], method: str) -> Any:
    """The innermost `self` on this thread's stack, of those in that file that have that method."""
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename.endswith(file_name) and hasattr(frame.f_locals.get("self"), method):
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def hooks_of(monitored: Any) -> list[Any]:
    return monitored._hooks


def replace_hooks(monitored: Any, hooks: list[Any]) -> None:
    """For this session only. The list that it had also serves `end`, and any session that recovers from it."""
    monitored._hooks = hooks


def on_service_thread() -> bool:
    """Whether this is one of TensorFlow's queue-runner or Supervisor threads."""
    import tensorflow as tf

    thread = threading.current_thread()
    owner = getattr(getattr(thread, "_target", None), "__self__", None)
    return isinstance(thread, tf.compat.v1.train.LooperThread) or isinstance(owner, tf.compat.v1.train.QueueRunner)


# Graphs


def op_frames(op: Any) -> Iterator[tuple[str, int]]:
    """The file and line of each call that led to `op`, innermost first."""
    # The public `traceback` reads source text on 1.x, and is ten times slower.
    stack = getattr(op, "_traceback", None) or op.traceback or ()
    frames = stack.get_user_frames() if hasattr(stack, "get_user_frames") else stack
    for position in range(len(frames) - 1, -1, -1):
        frame = frames[position]
        yield (frame[0], frame[1]) if isinstance(frame, tuple) else (frame.filename, frame.lineno)


def grappler_peak_memory(meta_graph: Any, named_device: Any) -> dict[str, Any]:
    """For each device, its peak and the tensors alive at it, as Grappler estimates them."""
    from tensorflow.python.grappler import cluster, item

    virtual = cluster.Cluster(devices=[named_device])
    try:
        return virtual.DeterminePeakMemoryUsage(item.Item(meta_graph))
    finally:
        virtual.Shutdown()


# tf.function, from 2.14

_FUNCTIONS = "tensorflow.python.eager.polymorphic_function"


def can_watch_tracing() -> bool:
    return hasattr(sys.modules.get(f"{_FUNCTIONS}.tracing_compilation"), "_create_concrete_function")


def patch_tracing(around: Callable[..., Any]) -> Patch:
    """Each trace of a `tf.function` is one call of this, which gives the concrete function."""
    return Patch(sys.modules[f"{_FUNCTIONS}.tracing_compilation"], "_create_concrete_function", around)


def patch_graph_calls(around: Callable[..., Any]) -> Patch:
    """Each run of a concrete function is one call of this, with the list of its tensors first."""
    return Patch(sys.modules[f"{_FUNCTIONS}.concrete_function"].ConcreteFunction, "_call_flat", around)


def function_being_traced() -> tuple[Any, bool]:
    """As a trace starts: the `tf.function` that eager code called, if any; and whether the call traced already."""
    import tensorflow as tf

    frame: Any = sys._getframe() if tf.executing_eagerly() else None
    while frame is not None:
        if frame.f_code.co_name == "__call__" and frame.f_globals["__name__"] == f"{_FUNCTIONS}.polymorphic_function":
            function = frame.f_locals["self"]
            return function, function.experimental_get_tracing_count() != frame.f_locals["tracing_count"]
        frame = frame.f_back
    return None, False


def traces_of(function: Any) -> list[Any]:
    """Its concrete functions, oldest first. Unlike the public ways to get them, this traces nothing."""
    return list(function._function_cache.values())


def argument_types(concrete: Any) -> dict[str, Any]:
    """What TensorFlow compares to choose a trace, by argument. A type's `flatten()` gives the specs of its tensors."""
    return {name: parameter.type_constraint for name, parameter in concrete.function_type.parameters.items()}


def element_spec(argument_type: Any) -> Any:
    """None unless it is the type of a dataset or an iterator."""
    return getattr(argument_type, "_element_spec", None)


def use_of_weights(concrete: Any) -> tuple[bool, bool]:
    """Whether it uses trainable variables, and whether it writes one, also in the functions that it calls."""
    from tensorflow.python.framework.auto_control_deps_utils import get_read_only_resource_input_indices_graph

    graph, positions = concrete.graph, weight_inputs(concrete)
    return bool(_weights(graph) or positions), bool(positions - set(get_read_only_resource_input_indices_graph(graph)))


def weight_inputs(concrete: Any) -> set[int]:
    """Which of its graph's inputs are trainable variables. A distributed variable has a copy on each device."""
    graph = concrete.graph
    handles = {id(copy.handle) for variable in _weights(graph) for copy in getattr(variable, "values", [variable])}
    captured = {id(inner) for outer, inner in graph.captures if id(outer) in handles}
    return {n for n, value in enumerate(graph.inputs) if id(value) in captured} | set(_weight_arguments(concrete))


def _weights(graph: Any) -> list[Any]:
    # A counter is often left trainable, which is the default.
    return [variable for variable in graph.trainable_variables if not variable.dtype.is_integer]


def _weight_arguments(concrete: Any) -> Iterator[int]:
    """Which of the graph's inputs are trainable variables that were passed. One that is passed twice is one input."""
    import tensorflow as tf

    position, aliases = 0, {None}
    for spec in tf.nest.flatten(concrete.structured_input_signature):
        alias = getattr(spec, "alias_id", None) if isinstance(spec, tf.TypeSpec) else None
        if alias not in aliases:
            aliases.add(alias)
            if spec.trainable and not spec.dtype.is_integer:
                yield position
            position += 1
        elif alias is None and isinstance(spec, tf.TypeSpec):
            position += len(spec.flatten())


def function_graph(graph: Any, name: str) -> Any:
    """The graph of a function that `graph` calls."""
    return graph._get_function(name).graph


def variable_behind(handle: Any) -> Any:
    """The `shape` and `dtype` of the variable that an eager resource stands for; None for an iterator or a table."""
    held = getattr(getattr(handle, "_handle_data", None), "shape_and_type", ())
    return held[0] if held else None


def is_compiled(concrete: Any) -> bool:
    attribute = concrete._attrs.get("_XlaMustCompile")
    return bool(getattr(attribute, "b", attribute))


# tf.data


def iterated_datasets() -> list[Any]:
    """The datasets that eager iterators are reading. From 2.2."""
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator
    from tensorflow.python.distribute.input_lib import _SingleWorkerOwnedDatasetIterator

    classes = OwnedIterator, _SingleWorkerOwnedDatasetIterator
    # Listing all objects instead could catch a tuple that another thread is still building, and break that thread.
    iterators = [each for each in gc.get_referrers(*classes) if type(each) in classes]
    return [each._dataset for each in iterators if getattr(each, "_dataset", None) is not None]


def dataset_parts(dataset: Any) -> tuple[str, list[Any], list[tuple[Any, Any]]]:
    """Its class's name, its inputs, and each of its functions with the graph that was traced from it."""
    while type(dataset).__name__.endswith(("V1Adapter", "DatasetV1")) and hasattr(dataset, "_dataset"):
        dataset = dataset._dataset
    functions = [(wrapper._func, wrapper.function.graph) for wrapper in dataset._functions()]
    return type(dataset).__name__, list(dataset._inputs()), functions


def graph_of_function(graph: Any, name: str) -> Any:
    """None for a function that was imported, and not traced here."""
    return getattr(graph._get_function(name), "graph", None)


def has_python_ops() -> bool:
    """Whether any graph or dataset in the process calls Python."""
    from tensorflow.python.ops import script_ops

    return bool(script_ops._py_funcs._funcs)


def python_function_of(op: Any) -> Any:
    """What a `py_func`, `py_function` or `numpy_function` op calls."""
    from tensorflow.python.ops import script_ops

    function = script_ops._py_funcs._funcs.get(op.get_attr("token").decode())
    return function._func if isinstance(function, script_ops.EagerFunc) else function


def generator_behind(function: Any) -> Any:
    """The user's generator, if this is one of the functions that `Dataset.from_generator` makes."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or "python.data.ops" not in function.__module__:
        return None
    held = inspect.getclosurevars(function).nonlocals
    if "generator_state" in held:
        return held["generator_state"]._generator
    return generator_behind(held["generator_next_fn"]) if "generator_next_fn" in held else None


# Keras


def accept_tensor_logs(callback: Any) -> None:
    """Keras 2 would otherwise turn each batch's logs into NumPy for this callback, which waits for the device."""
    callback._supports_tf_logs = True


def patch_layer_making(layer_class: type, around: Callable[..., Any]) -> Patch:
    """`Layer.__init__` calls this. Keras reads the signature of `__init__` itself, so that is left alone."""
    return Patch(
        layer_class, "_init_set_name" if hasattr(layer_class, "_init_set_name") else "_initialize_tracker", around
    )


def layers_in(model: Any) -> list[Any]:
    """At any depth, with the model itself."""
    return list(model._flatten_layers())


def calling_callbacks() -> list[Any]:
    """The list of callbacks that Keras is calling on this thread."""
    owner = _calling_object(("callbacks.py", "callback_list.py"), "callbacks")
    return [] if owner is None else owner.callbacks


# Where the job's time goes

_PYTHON = "tensorflow.python."
_KERAS_MODULES = ("keras", "tf_keras", _PYTHON + "keras.engine.training")
# Module, class and methods. Each version has only some of them.
SAVING_METHODS = [
    (_PYTHON + "training.saver", "Saver", "save"),
    (_PYTHON + "training.basic_session_run_hooks", "CheckpointSaverHook", "_save"),
    (_PYTHON + "checkpoint.checkpoint", "Checkpoint", "save write"),
    (_PYTHON + "checkpoint.checkpoint", "CheckpointV1", "save write"),
    (_PYTHON + "checkpoint.checkpoint_management", "CheckpointManager", "save"),
    (_PYTHON + "training.tracking.util", "Checkpoint", "save write"),  # Up to 2.9, as are the next two.
    (_PYTHON + "training.tracking.util", "CheckpointV1", "save write"),
    (_PYTHON + "training.checkpoint_management", "CheckpointManager", "save"),
    *((module, "Model", "save save_weights") for module in _KERAS_MODULES),
]
EVALUATING_METHODS = [
    ("tensorflow_estimator.python.estimator.estimator", "Estimator", "evaluate"),
    *((module, "Model", "evaluate predict") for module in _KERAS_MODULES),
]


def imported_methods(methods: list[tuple[str, str, str]]) -> Iterator[tuple[type, str]]:
    for module, class_name, names in methods:
        owner = getattr(sys.modules.get(module), class_name, None)
        yield from ((owner, name) for name in names.split() if owner is not None and hasattr(owner, name))


class Doing(enum.IntEnum):
    """What a frame of TensorFlow or Keras is doing. Where a stack holds several, the first of these counts."""

    PROFILING = enum.auto()  # Our own code.
    TRACING = enum.auto()
    INPUT = enum.auto()
    SUMMARIES = enum.auto()
    WAITING = enum.auto()  # For a tensor's value.
    CONVERTING = enum.auto()
    LOOP = enum.auto()  # The loop of `fit` or an Estimator, or a MonitoredSession around its run.
    CALL = enum.auto()  # Of a session or a function.
    LAYERS = enum.auto()
    OPS = enum.auto()
    OTHER = enum.auto()


# Each is searched for in "file:function".
_DOING = {
    Doing.TRACING: r"/func_graph.py:func_graph_from_py_func$",
    Doing.INPUT: r"/python/(data/(?!ops/optional_ops)|distribute/input_lib)",
    Doing.SUMMARIES: r"/python/(summary/|ops/summary_ops_v2)|/tensorboard/",
    Doing.WAITING: r"/framework/ops.py:_numpy$",
    Doing.CONVERTING: r"/constant_op.py:convert_to_eager_tensor$",
    Doing.LOOP: r"/(training/monitored_session|python/estimator/estimator).py:|keras/.*:fit$",
    Doing.CALL: r"/python/(client/session.py|eager/(polymorphic_function/|(def_)?function.py))",
    Doing.LAYERS: r"keras/(src/)?(layers/|engine/base_layer)",
    Doing.OPS: r"/python/(ops/(?!weak_tensor)|eager/backprop)|keras/(src/)?(optimizer|losses|metrics|ops/)",
    Doing.OTHER: r"/(tensorflow(_core|_estimator)?|(tf_)?keras)/",
}


def is_executing(code: CodeType) -> bool:
    """For a thread's innermost frame: whether it has let go of the GIL to run a graph."""
    return code.co_name in ("quick_execute", "_call_tf_sessionrun")


def doing_in(code: CodeType, line: int) -> Doing | None:
    return _doing_in(code.co_filename, code.co_name, line if code.co_name == "_run" else 0)


@functools.lru_cache(maxsize=4096)
def _doing_in(filename: str, function: str, line: int) -> Doing | None:
    # `Session._run` converts feeds in line.
    if filename.endswith("session.py") and "asarray" in linecache.getline(filename, line or 0):
        return Doing.CONVERTING
    where = filename.replace("\\", "/") + ":" + function
    return next((doing for doing, pattern in _DOING.items() if re.search(pattern, where)), None)


# The profiler


def is_profiler_free() -> bool:
    import tensorflow as tf

    # These two hold the profiler that Python code started.
    modules = [sys.modules.get(f"tensorflow.python.{name}") for name in ("profiler.profiler_v2", "eager.profiler")]
    if any(getattr(module, "_profiler", None) is not None for module in modules):
        return False
    if tuple(map(int, tf.__version__.split(".")[:2])) < (2, 3):
        return True  # There is no way to try.
    from tensorflow.python.profiler.internal import _pywrap_profiler

    # A profiler server, or another thread's run, shows only by trying.
    probe = _pywrap_profiler.ProfilerSession()
    try:
        probe.start("", {"host_tracer_level": 0, "python_tracer_level": 0, "device_tracer_level": 0})
        probe.stop()
    except tf.errors.OpError:
        return False
    return True


class _Level:
    """TensorFlow ignores a tracer level that is a plain integer, but takes this."""

    def __init__(self, level: int) -> None:
        self._level = level

    def __index__(self) -> int:
        return self._level


def start_profiler(folder: str, host_tracer_level: int) -> Callable[[bool], None]:
    """Gives the function that stops it, and saves if told to. The user's `profiler.stop()` cannot. From 2.3."""
    from tensorflow.python.profiler.internal import _pywrap_profiler

    sessions = [_pywrap_profiler.ProfilerSession()]
    sessions[0].start(folder, {"host_tracer_level": _Level(host_tracer_level)})

    def stop(save: bool) -> None:
        session = sessions.pop()  # It stops when it is deleted.
        if save:
            session.export_to_tb()

    return stop


def patch_profiler_starts(around: Callable[..., Any]) -> Patch:
    """Each start of a profiler from Python, apart from those in this file, is one call of this."""
    from tensorflow.python.profiler.internal import _pywrap_profiler

    def start(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        is_ours = sys._getframe(2).f_globals is globals()
        return original(*arguments, **keywords) if is_ours else around(original, *arguments, **keywords)

    return Patch(_pywrap_profiler.ProfilerSession, "start", start)


def patch_profiler_users(before: Callable[[], None]) -> list[Patch]:
    """Calls `before` ahead of all that needs the profiler: its start from Python, and a run above SOFTWARE_TRACE."""
    import tensorflow as tf
    from tensorflow.python.client.session import tf_session

    def start(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        before()
        return original(*arguments, **keywords)

    def run(original: Callable[..., Any], session: Any, options: Any, *arguments: Any) -> Any:
        parsed = tf.compat.v1.RunOptions.FromString(tf_session.TF_GetBuffer(options) if options else b"")
        if parsed.trace_level > parsed.SOFTWARE_TRACE:
            before()
        return original(session, options, *arguments)

    def call(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if keywords.get("run_metadata") is not None:
            before()
        return original(*arguments, **keywords)

    is_old = tf.__version__.startswith("1.")
    return [
        Patch(tf_session, "TFE_NewProfiler", start) if is_old else patch_profiler_starts(start),
        Patch(base_session(), "_call_tf_sessionrun", run),
        Patch(base_session()._Callable, "__call__", call),
    ]


def cuda_version() -> str:
    """1.x only."""
    from tensorflow.python.platform import build_info

    return getattr(build_info, "cuda_version_number", "10.0")


# Allocators


@functools.lru_cache(maxsize=None)
def _private_context(config: bytes) -> Any:
    from tensorflow.python import pywrap_tfe

    options = pywrap_tfe.TFE_NewContextOptions()
    try:
        pywrap_tfe.TFE_ContextOptionsSetConfig(options, config)
        return pywrap_tfe.TFE_NewContext(options)
    finally:
        pywrap_tfe.TFE_DeleteContextOptions(options)


def memory_info(device: str, config: bytes) -> dict[str, int]:
    """`get_memory_info` without starting the global eager context, which fixes thread and GPU settings. From 2.5."""
    from tensorflow.python import pywrap_tfe

    return pywrap_tfe.TFE_GetMemoryInfo(_private_context(config), device)
