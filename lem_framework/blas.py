"""Limits BLAS to one thread during a search step: the matrices are small, and the user's workers need the cores."""

import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_active_threads: list[int] = []
_restore_limits = contextlib.ExitStack()


@functools.lru_cache(maxsize=1)
def _find_blas_libraries(module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries. `module_count` is the cache key, because an import may load another BLAS."""
    return ThreadpoolController().select(user_api="blas")


def _apply_limit() -> None:
    _restore_limits.enter_context(_find_blas_libraries(len(sys.modules)).limit(limits=1))


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """OpenBLAS's limit is process-wide, so the first thread to enter sets it and the last to exit restores it."""
    importlib.import_module("scipy.linalg")  # SciPy has its own BLAS, which a plugin would load after the scan.
    is_first = False
    try:
        with _lock:
            _active_threads.append(threading.get_ident())
            if is_first := len(_active_threads) == 1:
                _apply_limit()
        yield
    finally:
        with _lock:
            _active_threads.remove(threading.get_ident())
            if is_first or not _active_threads:
                _restore_limits.close()
            if is_first and _active_threads:
                # threadpoolctl 3.8 lets no other thread undo a live thread's limit.
                (handover := threading.Thread(target=_apply_limit)).start()
                handover.join()
