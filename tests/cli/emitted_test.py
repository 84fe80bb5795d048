"""The CUDA that hierc emits, built as its first comment says and called from C++."""

import re
import shutil
import subprocess
import unittest
from pathlib import Path

from support import DEVICE, HIERC, HiercTest

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
EMULATED_NVCC = Path("build/emulator/nvcc").resolve()
HELPERS = Path("src/codegen/device").resolve()
LESSONS = sorted(Path("examples/learn").resolve().glob("*.hd"))

# Arrays of small whole numbers, so that every sum is exact, with a copy on the host.
ARRAYS = """
#include <vector>
template <class T> struct Array {
  std::vector<T> host;
  T *device;
  explicit Array(int count) : host(count) {
    for (int i = 0; i < count; i++) host[i] = (i * 7 + count) % 11 - 5;
    cudaMalloc((void **)&device, count * sizeof(T));
    cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  }
  ~Array() { cudaFree(device); }
  bool fetch() {
    return !cudaMemcpy(host.data(), device, host.size() * sizeof(T), cudaMemcpyDeviceToHost);
  }
};
"""
PRODUCT = (
    "M = 35, K = 41, N = 19",
    {"A": "M * K", "B": "K * N", "C": "M * N"},
    "for (int k = 0; k < K; k++) want += a.host[at / N * K + k] * b.host[k * N + at % N]",
)
# For each lesson: sizes that no tile divides, its arrays with the result last, and element `at`.
LESSON_CALLS = [
    ("N = 777", dict.fromkeys("ABC", "N"), "want = a.host[at] + b.host[at]"),
    ("M = 21, N = 75", dict.fromkeys("ABC", "M * N"), "want = a.host[at] + b.host[at]"),
    (
        "D = 5, H = 9, W = 37",
        {"Where": "D * H * W"},
        "want = at / (H * W) * 100 + at / W % H * 10 + at % W",
    ),
    (
        "R = 3, C = 700",
        {"X": "R * C", "Total": "R"},
        "for (int c = 0; c < C; c++) want += x.host[at * C + c]",
    ),
    PRODUCT,
    PRODUCT,
]

MAIN = """
#include <initializer_list>
#include <stdio.h>
#define CHECK(test) if (!(test)) return puts(#test), 1
int main() {
  void *memory;
  CHECK(!cudaMalloc(&memory, 4096));
  BODY
}
"""


def launch_lines(kernels):
    """The code in the comment that `--emit kernel` puts after the kernels."""
    comment = re.search(r"^// Assumes.*\n(//.*\n)+", kernels, re.M)[0]
    return "\n".join(re.findall(r"^//   (.*)", comment, re.M))


def checked_call(kernels, sizes, arrays, element):
    """C++ that launches the kernels as their comment says, and checks the last array."""
    lines = [f"const long long {sizes};"]
    for name, count in arrays.items():
        lines += [f"Array<{'int' if name == 'Where' else 'float'}> {name.lower()}({count});"]
        lines += [f"auto *{name} = {name.lower()}.device;"]
    result = list(arrays)[-1].lower()
    return f"""{{ {" ".join(lines)}
        {launch_lines(kernels)}
        CHECK(!cudaGetLastError() && {result}.fetch());
        for (int at = 0; at < (int){result}.host.size(); at++) {{
          float want = 0;
          {element};
          CHECK({result}.host[at] == want);
        }} }}"""


class Emitted(HiercTest):
    def call(self, *words):
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def run_main(self, cuda, body, *options):
        if DEVICE == "none":
            self.skipTest("there is no GPU, real or emulated")
        (self.folder / "main.cu").write_text(cuda + MAIN.replace("BODY", body))
        self.call(
            EMULATED_NVCC if DEVICE == "emulated" else NVCC, *options, "main.cu", "-o", "main"
        )
        self.call(*HIERC[:-1], "./main")

    @unittest.skipUnless(NVCC, "needs nvcc")
    def test_every_macro_is_safe_as_a_name(self):
        (self.folder / "k.cu").write_text("#include <stdint.h>\n")
        macros = re.findall(
            r"^#define (\w+)\s", self.call(NVCC, "-E", "-Xcompiler=-dM", "k.cu"), re.M
        )
        names = [name for name in macros if not name.startswith("_")] + ["__CUDACC__"]
        self.assertGreater(len(names), 100)
        self.source(
            "".join(
                f"kernel k{at}({', '.join(f'{name}: f32' for name in names[at : at + 50])})"
                f" -> (Y: f32) {{ Y = {' + '.join(names[at : at + 50])} }}\n"
                for at in range(0, len(names), 50)
            )
        )
        self.hierc("k.hd --emit cuda -o k.cu")
        self.assertEqual(self.call(NVCC, "-c", "k.cu"), "")

    def test_each_lesson_runs_by_its_launch_line(self):
        lessons = [self.hierc(f"{path} --emit kernel").stdout for path in LESSONS]
        self.assertEqual(len(lessons), len(LESSON_CALLS))
        calls = [checked_call(text, *call) for text, call in zip(lessons, LESSON_CALLS)]
        self.run_main("".join(lessons) + ARRAYS, "\n".join(calls))

    def test_launch_lines_use_scratch_and_loops(self):
        self.source("""kernel k(inout X: f32[N]) {
            for t in 0..2 { top = max[i](X[i]); X[i] = X[N - 1 - i] + top } }""")
        kernels = self.hierc("k.hd --emit kernel --assume N=100000").stdout
        self.assertRegex(launch_lines(kernels), r"(?s)scratch.*for \(.*<<<.*<<<")
        scratch = re.search(r"`scratch` is (.*?) bytes", kernels.replace("\n//", ""))[1]
        call = checked_call(kernels, "N = 3000", {"X": "N"}, "want = (at * 7 + N) % 11 + 10")
        self.run_main(
            kernels + ARRAYS,
            f"const long long N = 3000; void *scratch; cudaMalloc(&scratch, {scratch}); {call}",
        )

    def test_the_lessons_are_as_a_course_has_them(self):
        add, matrix, volume, _, naive, tiled = (
            self.hierc(f"{path} --emit kernel").stdout for path in LESSONS
        )
        self.assertLessEqual(len(add.splitlines()), 15)
        self.assertLessEqual(len(tiled.splitlines()), 50)
        for text, last in [(matrix, "y"), (volume, "z"), (naive, "y"), (tiled, "y")]:
            self.assertIn(f"blockIdx.{last}", text)
            self.assertIn(f"threadIdx.{last}", text)
            self.assertNotRegex(text, r"divisor|Idx\.x [/%]")
        steps = re.findall(r"_tile\S* =|__syncthreads|total \+=", tiled)
        self.assertEqual([step[:3] for step in steps], ["_ti", "_ti", "__s", "tot", "__s"])

    def test_a_grid_is_flat_past_the_limit_of_its_y(self):
        for rows, has_y in [(8 * 65535, True), (8 * 65535 + 1, False)]:
            text = self.hierc(f"{LESSONS[1]} --emit kernel --assume M={rows}").stdout
            self.assertEqual("blockIdx.y" in text, has_y)
            self.assertEqual(f"M <= {8 * 65535}" in text.replace("\n//", ""), has_y)

    def test_the_kernel_comes_first_and_once(self):
        matmul = self.hierc("k.hd --emit cuda").stdout.splitlines()
        self.assertIn("\nmatmul_kernel(", "\n".join(matmul[:25]))
        self.assertEqual(self.hierc(f"{LESSONS[0]} --emit cuda").stdout.count("__global__"), 1)
        self.source("""kernel k(X: f32[512, 512]) -> (Y: f32[512, 512]) {
            H[i, j] = sum[k](X[i, k] * X[k, j]); G[i, j] = sum[k](H[i, k] * H[k, j])
            Y[i, j] = sum[k](G[i, k] * G[k, j]) }""")
        layers = self.hierc("k.hd --emit kernel").stdout
        self.assertLess(layers.count("__global__"), layers.count("<<<"))

    def test_the_intermediate_forms_are_printed(self):
        self.source("""kernel k(At: i32[N], inout X: f32[N]) -> (H: f32[9], S: f32) {
            for t in 0..3 { X[i] = cumsum[i](X[At[i]]) }
            H[At[i]] += X[i]
            S = sum[i](X[i]) }""")
        forms = re.split(r"# ---- .* ----\n", self.hierc("k.hd --emit ir -D N=6400000").stdout)
        _, program, plan, kernels = forms
        self.assertIn("S = sum[i in 0..N](X[i])", program.replace("[]", ""))
        self.assertIn("for t in 0..3", plan)
        self.assertIn("skeleton(scan)", plan)
        launched = re.findall(r"launch (\w+)\(", kernels)
        self.assertEqual(launched, re.findall(r"^kernel (\w+)", kernels, re.M))
        self.assertGreater(len(launched), 2)

    def test_a_launcher_refuses_bad_calls(self):
        # It shares its name with a helper that it uses.
        self.source("""kernel launch(X: f32[N], shift: i32) -> (Y: f32[(N - 2) // (K + 1)]) {
            Y[i] = X[i + shift] where i in 0..(N - 2) // (K + 1) }""")
        self.run_main(
            self.hierc("k.hd --emit cuda").stdout,
            """float *X = (float *)memory, *Y = X + 512;
            CHECK(hd_launch(X, Y, 2, 10, 0, nullptr, nullptr, nullptr) == cudaSuccess);
            for (int shift : {3, -1})
              CHECK(hd_launch(X, Y, shift, 10, 0, 0, 0, 0) == cudaErrorInvalidValue);
            for (int64_t N : {int64_t(-1), int64_t(1), INT64_MAX})
              CHECK(hd_launch(X, Y, 0, N, 0, nullptr, nullptr, nullptr) == cudaErrorInvalidValue);
            CHECK(hd_launch(X, Y, 0, 10, -1, nullptr, nullptr, nullptr) == cudaErrorInvalidValue);
            CHECK(!cudaDeviceSynchronize());""",
        )

    @unittest.skipUnless(DEVICE == "emulated", "it makes a part of the emulated device")
    def test_a_launcher_does_without_clusters_on_a_small_part_of_a_gpu(self):
        self.source("""kernel centre(X: i32[2, 65536]) -> (Y: i32[2, 65536]) {
            top[r] = max[c](X[r, c])
            Y[r, c] = X[r, c] - top[r] }""")
        cuda = self.hierc("k.hd --emit cuda --arch sm_90").stdout
        self.assertIn("__cluster_dims__(8", cuda)
        self.run_main(
            cuda + 'extern "C" { void *emulator_partition(int); int cuCtxSetCurrent(void *); }',
            """static int values[2 << 16];
            int *X, *Y;
            void *scratch;
            for (int **array : {&X, &Y}) CHECK(!cudaMalloc((void **)array, sizeof values));
            CHECK(!cudaMalloc(&scratch, hd_centre_scratch_bytes()));
            for (int i = 0; i < 2 << 16; i++) values[i] = i;
            CHECK(!cudaMemcpy(X, values, sizeof values, cudaMemcpyHostToDevice));
            CHECK(!cuCtxSetCurrent(emulator_partition(2)));
            CHECK(!hd_centre(X, Y, scratch, nullptr, nullptr) && !cudaGetLastError());
            CHECK(!cudaMemcpy(values, Y, sizeof values, cudaMemcpyDeviceToHost));
            for (int i = 0; i < 2 << 16; i++) CHECK(values[i] == i % 65536 - 65535);""",
            "-arch=sm_90",
        )

    @unittest.skipUnless(DEVICE == "emulated", "it makes a part of the emulated device")
    def test_a_launcher_does_without_a_grid_barrier_on_a_small_part_of_a_gpu(self):
        self.source("""kernel turn(inout X: i32[40]) { for t in 0..3 { X[i] = X[39 - i] + i } }
            schedule turn { X: spread(40) warps(1) }""")
        cuda = self.hierc("k.hd --emit cuda --arch sm_90").stdout
        self.assertIn("hd_grid_sync", cuda)
        self.run_main(
            cuda + 'extern "C" { void *emulator_partition(int); int cuCtxSetCurrent(void *); }',
            """int values[40];
            void *scratch;
            CHECK(!cudaMalloc(&scratch, hd_turn_scratch_bytes()));
            for (void *context : {emulator_partition(16), emulator_partition(1)}) {
              CHECK(!cuCtxSetCurrent(context) && !cudaMemsetAsync(memory, 0, sizeof values, 0));
              CHECK(!hd_turn((int *)memory, scratch, nullptr, nullptr) && !cudaGetLastError());
              CHECK(!cudaMemcpy(values, memory, sizeof values, cudaMemcpyDeviceToHost));
              for (int i = 0; i < 40; i++) CHECK(values[i] == 39 + i);
            }""",
            "-arch=sm_90",
        )

    def test_a_divisor_is_exact_at_the_extremes(self):
        names = ("scalar", "memory", "host")
        helpers = "".join((HELPERS / f"{name}.cuh").read_text() for name in names)
        kernel = """
            __global__ void count_mistakes(int *mistakes, long long d, hd_divisor by_d) {
              const long long top = 0x7fffffff, last = top / d * d;
              const long long tries[] = {0, 1, d - 1, d, last - 1, last, top};
              for (long long x : tries)
                if (x >= 0 && x <= top) *mistakes += x / by_d != x / d || x % by_d != x % d;
            }"""
        self.run_main(
            "#include <stdint.h>\n" + helpers + kernel,
            """int mistakes = -1;
            auto queue = hd_make_queue(nullptr);
            cudaMemsetAsync(memory, 0, 4, 0);
            for (int bit = 0; bit < 40; bit++)
              for (long long d = hd_max((1LL << bit) - 3, 1LL); d < (1LL << bit) + 4; d++)
                CHECK(!hd_launch(count_mistakes, {1}, 1, 0, queue, memory, d, hd_make_divisor(d)));
            CHECK(!cudaMemcpy(&mistakes, memory, 4, cudaMemcpyDeviceToHost));
            CHECK(mistakes == 0);""",
        )


if __name__ == "__main__":
    unittest.main()
