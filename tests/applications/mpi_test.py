"""examples/mpi gives NumPy's result on one rank, and the same bits on three."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

PROGRAM = Path(os.environ.get("HIER_BUILD", "build"), "examples/heat")
HEIGHT, WIDTH, STEPS = 37, 50, 15

SETTINGS = {
    # Open MPI would refuse a container's root user, and more ranks than cores.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # The ranks talk through shared memory only.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    "HIER_EMULATOR_DEVICES": "2",
}


def simulate(ranks):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "grid")
        command = map(str, ["mpirun", "-n", ranks, PROGRAM, HEIGHT, WIDTH, STEPS, out])
        subprocess.run(list(command), env={**os.environ, **SETTINGS}, check=True, timeout=120)
        return np.fromfile(out, "f4").reshape(HEIGHT, WIDTH)


@unittest.skipUnless(PROGRAM.exists() and shutil.which("mpirun"), "MPI is not installed")
class MpiTest(unittest.TestCase):
    def test_ranks_agree(self):
        y, x = np.indices((HEIGHT, WIDTH))
        grid = ((y + 1) // 8 + x // 8) % 2
        for _ in range(STEPS):
            u = np.pad(grid, 1)
            grid = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        alone = simulate(1)
        np.testing.assert_allclose(alone, grid, atol=1e-6)
        np.testing.assert_array_equal(simulate(3), alone)


if __name__ == "__main__":
    unittest.main()
