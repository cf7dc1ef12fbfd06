"""The main loop of a worker process, which calls the user's functions until its input is closed.

It runs as a script or after a fork. It imports nothing from the package, so that it starts in tens of milliseconds.
Each message is a pickle, and each reply is `(status, body, seconds)`.
"""

import contextlib
import io
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from types import FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

IDLE_TIMEOUT_SECONDS = 600.0
"""An idle worker exits after this time, since on a remote host no process may remain to terminate it."""


class _SpawnedMainModule:
    """Exposes the `__globals__` of a script's functions. `multiprocessing`'s spawn method puts a copy in `__main__`."""

    def __init__(self, module: ModuleType) -> None:
        members = [*vars(module).values()]
        members += [getattr(cls, name, None) for cls in members if isinstance(cls, type) for name in vars(cls)]
        scopes = (member.__globals__ for member in members if isinstance(member, FunctionType))
        self.__dict__ = next((scope for scope in scopes if scope.get("__name__") == module.__name__), vars(module))


def serve_requests(request_descriptor: int, reply_descriptor: int, functions: dict[str, Any] | None = None) -> None:
    """Reply to requests until end of file. Unless `functions` is given, the startup message contains them."""
    requests, replies = _redirect_streams(request_descriptor, reply_descriptor)
    startup_message = pickle.load(requests)
    request_queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    is_busy = threading.Event()
    threading.Thread(target=_read_requests, args=[requests, request_queue, is_busy], daemon=True).start()

    def send_reply(status: str, body: object, seconds: float = 0.0) -> None:
        flush_streams()
        is_busy.clear()
        pickle.dump((status, body, seconds), replies)
        replies.flush()

    try:
        functions = functions or _load_functions(*startup_message)
    except Exception:
        send_reply("load_failed", traceback.format_exc(limit=-1).strip())
        return
    send_reply("ready", None)
    with contextlib.suppress(queue.Empty):
        while request := request_queue.get(timeout=IDLE_TIMEOUT_SECONDS):
            start_time = time.perf_counter()
            send_reply(*_handle_request(functions, request), time.perf_counter() - start_time)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def get_qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _load_functions(
    import_paths: list[str],
    argv: list[str],
    start_method: str | None,
    module_attributes: dict[str, dict[str, Any]],
    keep_globals: bool,
    pickles: bytes,
) -> dict[str, Any]:
    """Rebuild the modules that are sent by value, so that `pickle` and `multiprocessing` find their definitions."""
    sys.path[:0] = [path for path in import_paths if path not in sys.path]
    sys.argv = argv
    for name, attributes in module_attributes.items():
        if not (keep_globals and name in sys.modules):
            sys.modules[name] = ModuleType(name)
            vars(sys.modules[name]).update(attributes)
    if sys.modules["__main__"].__name__ == "__mp_main__":
        sys.modules["__main__"] = _SpawnedMainModule(sys.modules["__main__"])  # type: ignore[assignment]
    sys.modules["__mp_main__"] = sys.modules["__main__"]
    if start_method:
        import multiprocessing

        multiprocessing.set_start_method(start_method, force=True)
    inherited_globals = {name: dict(vars(sys.modules[name])) for name in module_attributes if keep_globals}
    unpickler = pickle.Unpickler(io.BytesIO(pickles))
    functions: dict[str, Any] = unpickler.load()
    for (module_name, name), definition in unpickler.load().items():
        setattr(sys.modules[module_name], name, definition)
    for name, module_globals in inherited_globals.items():
        vars(sys.modules[name]).update(module_globals)
    if "initializer" in functions:
        functions["initializer"]()
    return functions


def _handle_request(functions: dict[str, Any], request: bytes) -> tuple[str, object]:
    try:
        role, design = pickle.loads(request)
        return_value = functions[role](design)
        return "returned", _serialize_result(bool(return_value) if role == "feasible" else return_value)
    except BaseException as error:
        pickled_error = None
        with contextlib.suppress(Exception):
            pickled_error = _serialize_result(error)
        type_names = [get_qualified_name(cls) for cls in type(error).__mro__]
        return "raised", (pickled_error, type_names, str(error), "".join(traceback.format_exception(error)))


def _serialize_result(result: Any) -> Any:
    with contextlib.suppress(Exception):
        return pickle.dumps(result)  # By reference, so that a class of the user's script keeps its identity.
    try:
        return cloudpickle.dumps(result)
    except Exception:
        if not isinstance(result, dict):
            raise
    # An unpicklable output, such as an open file, is replaced by its repr, so that the value is not lost.
    for key, output in result.items():
        try:
            cloudpickle.dumps(output)
        except Exception:
            result = {**result, key: repr(output)}
    return cloudpickle.dumps(result)


def _redirect_streams(*pipe_descriptors: int) -> tuple[IO[bytes], IO[bytes]]:
    """Redirect stdin to the null device and stdout to stderr, and open the pipes, which forked children release."""
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_descriptor, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: [os.dup2(null_descriptor, pipe) for pipe in pipe_descriptors])
    return os.fdopen(pipe_descriptors[0], "rb"), os.fdopen(pipe_descriptors[1], "wb")


def _read_requests(
    requests: IO[bytes], request_queue: queue.SimpleQueue[bytes | None], is_busy: threading.Event
) -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            request = pickle.load(requests)
            is_busy.set()
            request_queue.put(request)
    if is_busy.is_set():  # End of file during a call means that the parent died.
        import runpy
        from pathlib import Path

        import psutil

        processes = runpy.run_path(str(Path(__file__).with_name("processes.py")))
        processes["terminate_process_trees"](child.pid for child in psutil.Process().children())
        processes["kill_process_group"](os.getpid())
        os._exit(1)
    request_queue.put(None)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError, EOFError):
        serve_requests(os.dup(0), os.dup(1))
