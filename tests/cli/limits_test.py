"""What a GPU cannot hold is refused with its cause, and what it just holds is built."""

import re
import unittest

from support import DEVICE, HiercTest

TABLE_BYTES = 16 << 10


def long_sum(terms):
    groups = (" + ".join(terms[at : at + 100]) for at in range(0, len(terms), 100))
    return " + ".join(f"({group})" for group in groups)


def with_scalars(count):
    names = [f"a{i}" for i in range(count)]
    scalars = ", ".join(f"{name}: f64" for name in names)
    return f"kernel k({scalars}) -> (y: f64) {{ y = {long_sum(names)} }}"


def with_tables(count, name="k"):
    names = [f"T{i}" for i in range(count)]
    tables = ", ".join(f"{table}: f32[{TABLE_BYTES // 4}]" for table in names)
    total = long_sum([f"{table}[At[i]]" for table in names])
    return f"""kernel {name}(At: i32[N], {tables}) -> (Y: f32[N]) {{ Y[i] = {total} }}
               schedule {name} {{ Y: constant({", ".join(names)}) }}\n"""


class Limits(HiercTest):
    def test_parameters(self):
        self.source(with_scalars(4094))
        self.hierc("k.hd --emit cuda")
        self.source(with_scalars(4095))
        self.hierc("k.hd --emit cuda", 1, ["32768 bytes of parameters", "32764"])

    def test_constant_memory(self):
        for count in (2, 3, 4):
            self.source(with_tables(count))
            arrays = re.findall(r"^__constant__", self.hierc("k.hd --emit cuda").stdout, re.M)
            self.assertIn(len(arrays), range(count, 5))
        self.source(with_tables(5))
        self.hierc("k.hd --emit cuda", 1, [f"{5 * TABLE_BYTES} bytes in constant memory", "65536"])

    def test_a_file_shares_its_constant_memory(self):
        self.source(with_tables(3) + with_tables(3, "other"))
        self.hierc("k.hd --emit cuda", 1, "one at a time")
        self.hierc("k.hd --emit cuda --kernel other")

    @unittest.skipUnless(DEVICE == "emulated", "needs the emulated device")
    def test_a_plan_for_an_older_gpu_keeps_to_the_shared_memory_of_this_one(self):
        self.source("""kernel k(X: i32[2, 32768]) -> (Y: i32[2, 32768]) {
                         Y[r, c] = X[r, c] - max[j](X[r, j]) }""")
        self.hierc("k.hd --check --arch sm_80", env={"HIER_EMULATOR_ARCH": "sm_86"})


if __name__ == "__main__":
    unittest.main()
