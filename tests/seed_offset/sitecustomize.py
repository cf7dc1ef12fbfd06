"""Changes every seeded random stream, in the tests and in their subprocesses. `tox -e seeds` puts it on PYTHONPATH."""

import contextlib
import os

with contextlib.suppress(ModuleNotFoundError):  # The installation tests start environments without NumPy.
    import numpy as np

    create_generator = np.random.default_rng

    def create_offset_generator(seed=None):
        if isinstance(seed, int | np.integer | list | tuple):
            seed = [int(os.environ["LEM_SEED_OFFSET"]), *(seed if np.ndim(seed) else [seed])]
        return create_generator(seed)

    np.random.default_rng = create_offset_generator
