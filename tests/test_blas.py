from pathlib import Path


def test_overlapping_steps_restore_thread_count(launch_script, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    process = launch_script("""
        import concurrent.futures, threading, scipy.linalg, threadpoolctl, lem_framework as lem

        def get_thread_counts():
            return {item["num_threads"] for item in threadpoolctl.threadpool_info() if item["user_api"] == "blas"}

        class BlockingStep:
            def __init__(self):
                self.entered, self.released = threading.Event(), threading.Event()

            @lem.hookimpl
            def lem_select(self):
                self.entered.set()
                self.released.wait(60)

        problem, runs = lem.Problem({"x": lem.Real(0, 1)}, lambda design: 0), []
        original_counts, counts = get_thread_counts(), []
        with concurrent.futures.ThreadPoolExecutor(2) as executor:
            for step in (BlockingStep(), BlockingStep()):
                runs.append((step, executor.submit(lem.optimize, problem, 5, plugins=[step])))
                step.entered.wait(60)
            for step, future in runs:
                counts.append(get_thread_counts())
                step.released.set()
                future.result()
            assert [*counts, get_thread_counts()] == [{1}, {1}, original_counts]
    """)
    assert process.wait(100) == 0


def test_blas_loaded_during_step_is_limited(launch_script, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    launch_script("""
        import pathlib, threadpoolctl, lem_framework as lem

        class LateImport:
            @lem.hookimpl
            def lem_select(self):
                import scipy.linalg
                libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
                pathlib.Path("counts").write_text(str({library["num_threads"] for library in libraries}))

        lem.optimize(lem.Problem({"x": lem.Real(0, 1)}, lambda design: 0), 5, plugins=[LateImport()])
    """).wait(60)
    assert Path("counts").read_text() == "{1}"
