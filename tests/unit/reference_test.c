// The comparison behind --check: it must catch the mistakes that kernels really make, and pass
// whatever the language allows. Each test writes the "device's" result by hand.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "frontend/frontend.h"
#include "interp/machine.h"

typedef struct {
  Arena arena;
  Diagnostics diagnostics;
  const Program *program;
  Arguments arguments;
  ReferenceOptions options;
  uint64_t random;
} Call;

static int set_up(void **state) {
  Call *call = *state = test_calloc(1, sizeof *call);
  call->diagnostics.arena = &call->arena;
  return 0;
}

static int tear_down(void **state) {
  arena_free(&((Call *)*state)->arena);
  test_free(*state);
  return 0;
}

static double uniform(Call *call, double low, double high) {
  call->random = call->random * 6364136223846793005U + 1442695040888963407U;
  return low + (high - low) * (double)(call->random >> 11) * 0x1p-53;
}

static const Array *array_named(const Call *call, const char *name) {
  int id = 0;
  while (!text_equal(call->program->arrays.items[id]->name, name)) id++;
  return call->program->arrays.items[id];
}

static void *data(const Call *call, const char *name) {
  return call->arguments.views[array_named(call, name)->id].data;
}

static void set(const Call *call, const char *name, int64_t place, double value) {
  Type type = array_named(call, name)->type;
  scalar_store(scalar_from_double(type, value),
               (char *)data(call, name) + place * type_bytes(type));
}

static float get(const Call *call, const char *name, int64_t place) {
  Type type = array_named(call, name)->type;
  return (float)scalar_to_double(
      scalar_load(type, (char *)data(call, name) + place * type_bytes(type)));
}

// The kernel's dimensions must be numbers. Its inputs are drawn from low..high.
static Call *begin(void **state, const char *text, double low, double high) {
  Call *call = *state;
  Source *source = NEW(&call->arena, Source);
  *source = (Source){"test", text, .length = strlen(text)};
  CheckedFile file;
  if (frontend_check(&call->arena, source, NULL, 0, &call->diagnostics, &file) != FRONTEND_OK)
    fail_msg("%s: %s", text, call->diagnostics.list.items[0].message);
  const Program *program = call->program = file.kernels.items[0].program;
  call->arguments =
      (Arguments){.vars = NEW_ARRAY(&call->arena, Scalar, program->vars.count),
                  .views = NEW_ARRAY(&call->arena, View, program->signature_array_count)};
  for (int id = 0; id < program->signature_array_count; id++) {
    const Array *array = program->arrays.items[id];
    View *view = &call->arguments.views[id];
    for (int axis = 0; axis < array->rank; axis++)
      view->shape[axis] = expr_evaluate(array->dims[axis], call->arguments.vars).i;
    view_make_contiguous(view, array->rank);
    int64_t count = view_count(view, array->rank);
    view->data = arena_alloc(&call->arena, (size_t)count, (size_t)type_bytes(array->type));
    for (int64_t i = 0; i < count && array->role != ARRAY_OUTPUT; i++)
      set(call, array->name, i, uniform(call, low, high));
  }
  return call;
}

// Compares the output Y with the reference.
static Comparison compare(Call *call) {
  Reference *reference;
  Comparison comparison;
  const Array *output = array_named(call, "Y");
  assert_int_equal(reference_create(call->program, &call->arguments, &call->options,
                                    &call->diagnostics, &reference),
                   INTERP_OK);
  assert_int_equal(
      reference_compare(reference, output, &call->arguments.views[output->id], NULL, &comparison),
      INTERP_OK);
  reference_free(reference);
  return comparison;
}

static void interpret(Call *call) {
  assert_int_equal(interp_run(call->program, &call->arguments, (Progress){0}, &call->diagnostics),
                   INTERP_OK);
}

static void assert_passes(Call *call) {
  Comparison comparison = compare(call);
  assert_int_equal(comparison.wrong, 0);
  assert_false(comparison.is_inconclusive);
}

// ---- Sums ----

enum { SIDE = 6, DEPTH = 4096 };
static const char MATMUL[] = "kernel k(A: f32[6, 4096], B: f32[4096, 6]) -> (Y: f32[6, 6]) {"
                             "  Y[i, j] = sum[k](A[i, k] * B[k, j]) }";

// Sums the first `depth` terms in `chains` interleaved f32 chains, last term first.
static void multiply(const Call *call, int depth, int chains, bool is_swapped) {
  const float *a = data(call, "A");
  const float *b = data(call, "B");
  for (int i = 0; i < SIDE; i++) {
    for (int j = 0; j < SIDE; j++) {
      float total = 0;
      for (int chain = 0; chain < chains; chain++) {
        float part = 0;
        for (int k = depth - 1 - chain; k >= 0; k -= chains)
          part = fmaf(a[i * DEPTH + k], b[k * SIDE + j], part);
        total += part;
      }
      set(call, "Y", is_swapped ? j * SIDE + i : i * SIDE + j, total);
    }
  }
}

static void a_reordered_sum_passes(void **state) {
  static const double RANGES[][2] = {{-1, 1}, {0, 1}, {0.1, 0.1}, {1e-22, 1e-21}, {999, 1001}};
  for (int range = 0; range < COUNT_OF(RANGES); range++) {
    Call *call = begin(state, MATMUL, RANGES[range][0], RANGES[range][1]);
    for (int chains = 1; chains <= 256; chains *= 16) {
      multiply(call, DEPTH, chains, false);
      Comparison comparison = compare(call);
      assert_int_equal(comparison.compared, SIDE * SIDE);
      assert_int_equal(comparison.wrong + comparison.undetermined, 0);
    }
  }
}

static void a_dropped_last_term_is_caught(void **state) {
  Call *call = begin(state, MATMUL, -1, 1);
  multiply(call, DEPTH - 1, 1, false);
  assert_true(compare(call).wrong > SIDE * SIDE / 2);
  // With terms of one sign the sum is large, and the missing term is one part in 4096 of it.
  call = begin(state, MATMUL, 1, 1.2);
  multiply(call, DEPTH - 1, 1, false);
  assert_int_equal(compare(call).wrong, SIDE * SIDE);
}

static void a_swapped_index_is_caught(void **state) {
  Call *call = begin(state, MATMUL, -1, 1);
  multiply(call, DEPTH, 1, true);
  assert_int_equal(compare(call).wrong, SIDE * SIDE - SIDE);
}

// Each addition of the same term rounds the same way, as does each of a small term to a large one.
static void a_serial_sum_with_biased_roundings_passes(void **state) {
  static const double FIRST_AND_REST[][2] = {{0.8190918, 0.8190918}, {0.1, 0.1}, {0x1p24, 0.99}};
  for (int i = 0; i < COUNT_OF(FIRST_AND_REST); i++) {
    double rest = FIRST_AND_REST[i][1];
    Call *call =
        begin(state, "kernel k(X: f32[20000]) -> (Y: f32) { Y = sum[i](X[i]) }", rest, rest);
    set(call, "X", 0, FIRST_AND_REST[i][0]);
    float total = 0;
    for (int k = 0; k < 20000; k++) total += get(call, "X", k);
    set(call, "Y", 0, total);
    assert_passes(call);
  }
}

static void a_crowded_bin_may_not_drift(void **state) {
  Call *call =
      begin(state, "kernel k(X: f32[20000]) -> (Y: f32[1]) { Y[i32(X[i])] += X[i] }", 0.1, 0.1);
  set(call, "Y", 0, 2000);
  assert_passes(call);
  float total = 0;
  for (int k = 0; k < 20000; k++) total += get(call, "X", k);
  set(call, "Y", 0, total);
  assert_int_equal(compare(call).wrong, 1);
}

static void a_chain_may_leave_the_range_in_another_order(void **state) {
  static const char *const SPELLINGS[] = {
      "Y = sum[j, k](A[j] * B[j, k] * B[k, 0])",
      "Y = sum[k](sum[j](A[j] * B[j, k]) * B[k, 0])",
      "T[k] = sum[j](A[j] * B[j, k])  Y = sum[k](T[k] * B[k, 0])",
  };
  static const struct {
    double a, b, reordered;
    int wrong;
  } CASES[] = {
      {1e30, 1e-25, 0, 0}, {1e30, 1e-25, 1, 1}, {1e-30, 1e25, INFINITY, 0}, {1, 1, INFINITY, 1}};
  for (int i = 0; i < COUNT_OF(SPELLINGS) * COUNT_OF(CASES); i++) {
    Call *call = *state;
    const char *text =
        text_format(&call->arena, "kernel k(A: f32[8], B: f32[8, 8]) -> (Y: f32) { %s }",
                    SPELLINGS[i / COUNT_OF(CASES)]);
    int number = i % COUNT_OF(CASES);
    call = begin(state, text, CASES[number].b, 2 * CASES[number].b);
    for (int j = 0; j < 8; j++) set(call, "A", j, CASES[number].a);
    set(call, "Y", 0, CASES[number].reordered);
    assert_int_equal(compare(call).wrong, CASES[number].wrong);
  }
}

static void a_loop_that_accumulates_may_be_reordered(void **state) {
  Call *call =
      begin(state, "kernel k(X: f32[3]) -> (Y: f32) { for t in 0..3 { Y = Y + X[t] } }", 0, 0);
  const float terms[] = {1, -1, 0.001F};
  for (int t = 0; t < 3; t++) set(call, "X", t, terms[t]);
  set(call, "Y", 0, terms[0] + (terms[1] + terms[2]));
  assert_true(get(call, "Y", 0) != terms[2]);
  assert_passes(call);
}

static void a_factor_may_not_leave_its_sum_to_underflow(void **state) {
  Call *call = begin(state, "kernel k(X: f32[4]) -> (Y: f32) { Y = sum[k](X[k] * 1e24 * X[k]) }",
                     1e-24, 2e-24);
  assert_int_equal(compare(call).wrong, 1);
}

static void tf32_passes_only_when_it_was_asked_for(void **state) {
  Call *call = begin(
      state, "kernel k(A: f32[64, 16]) -> (Y: f32[64]) { Y[i] = sum[k](A[i, k] * A[0, k]) }", 0, 1);
  const uint32_t *bits = data(call, "A");
  for (int i = 0; i < 64; i++) {
    double total = 0;
    for (int k = 0; k < 16; k++)
      total += scalar_load(TYPE_F32, &(uint32_t){bits[16 * i + k] & ~0x1fffU}).f *
               scalar_load(TYPE_F32, &(uint32_t){bits[k] & ~0x1fffU}).f;
    set(call, "Y", i, total);
  }
  assert_int_equal(compare(call).wrong, 64);
  call->options.allows_tf32 = true;
  assert_int_equal(compare(call).wrong, 0);
}

static void cancellation_keeps_the_error_of_what_cancelled(void **state) {
  Call *call =
      begin(state, "kernel k(X: f32[500]) -> (Y: f32[500]) { Y[i] = X[i] * X[i] - 1 }", 1, 1.001);
  for (int i = 0; i < 500; i++) set(call, "Y", i, fmaf(get(call, "X", i), get(call, "X", i), -1));
  Comparison comparison = compare(call);
  assert_int_equal(comparison.wrong, 0);
  assert_true(comparison.worst.share > 0.1);
}

// ---- Errors that build up ----

// Y holds a right result.
static void assert_only_it_passes(Call *call) {
  assert_passes(call);
  int64_t count = compare(call).elements;
  static const double FACTORS[] = {1.01, 0};
  for (int i = 0; i < COUNT_OF(FACTORS); i++) {
    for (int64_t place = 0; place < count; place++)
      set(call, "Y", place, FACTORS[i] * get(call, "Y", place));
    assert_true(compare(call).wrong > count * 3 / 4);
  }
}

static const char RNN[] =
    "kernel k(X: f32[%d, 32], W: f32[32, 32]) -> (Y: f32[32]) {"
    "  for t in 0..%d { Y[e] = tanh(X[t, e] + sum[d](Y[d] * W[d, e]) * %g) } }";

// Runs it as a GPU might: in f32, fused, and last term first.
static Call *recur(void **state, int steps, float gain) {
  Call *call = *state;
  call = begin(state, text_format(&call->arena, RNN, steps, steps, gain), -1, 1);
  const float *x = data(call, "X");
  const float *w = data(call, "W");
  float *y = data(call, "Y");
  for (int t = 0; t < steps; t++) {
    float totals[32] = {0};
    for (int d = 31; d >= 0; d--)
      for (int e = 0; e < 32; e++) totals[e] = fmaf(y[d], w[32 * d + e], totals[e]);
    for (int e = 0; e < 32; e++) y[e] = tanhf(fmaf(totals[e], gain, x[32 * t + e]));
  }
  return call;
}

static void a_recurrence_keeps_a_narrow_tolerance(void **state) {
  assert_only_it_passes(recur(state, 60, 0.25F));
}

static void chaos_is_inconclusive(void **state) {
  Comparison comparison = compare(recur(state, 200, 2));
  assert_int_equal(comparison.wrong, 0);
  assert_true(comparison.is_inconclusive);
}

static void errors_cancel_in_a_wave_whole_or_sampled(void **state) {
  for (int64_t budget = 0; budget <= 1000; budget += 1000) {
    Call *call =
        begin(state,
              "kernel k(X: f32[24]) -> (Y: f32[24]) { Y[i] = X[i]  B[i] = X[i]"
              "  for t in 0..100 {"
              "    N[i] = 2 * Y[i] - B[i] + 0.3 * (Y[i - 1] ?? 0 + Y[i + 1] ?? 0 - 2 * Y[i])"
              "    B[i] = Y[i]  Y[i] = N[i] } }",
              1, 2);
    call->options.budget = budget;
    // In f64, with a zero at each end.
    double now[26] = {0};
    double speed[26] = {0};
    for (int i = 0; i < 24; i++) now[i + 1] = get(call, "X", i);
    for (int t = 0; t < 100; t++) {
      for (int i = 1; i <= 24; i++) speed[i] += 0.3F * (now[i - 1] + now[i + 1] - 2 * now[i]);
      for (int i = 1; i <= 24; i++) now[i] += speed[i];
    }
    for (int i = 0; i < 24; i++) set(call, "Y", i, now[i + 1]);
    assert_passes(call);
    set(call, "Y", 0, 1.01 * now[1]);
    assert_int_equal(compare(call).wrong, 1);
  }
}

// Every one of many equal values may tip, so their errors add up and do not cancel.
static void stored_ties_may_all_go_one_way(void **state) {
  Call *call = begin(state,
                     "kernel k(X: f32[5000]) -> (Y: f32) {"
                     "  T[i] = floor(X[i] * 10 + 0) + 7  Y = sum[i](T[i]) }",
                     0.7, 0.7);
  for (int each = 13; each <= 14; each++) {
    set(call, "Y", 0, 5000 * each);
    assert_int_equal(compare(call).wrong, 0);
  }
}

// ---- NaN ----

static void too_many_nans_are_inconclusive(void **state) {
  static const char ROOT[] = "kernel k(X: f32[100]) -> (Y: f32[100]) { Y[i] = sqrt(X[i]) }";
  Call *call = begin(state, ROOT, -1, 1);
  interpret(call);
  assert_passes(call);
  call = begin(state, ROOT, -1, 0.02);
  interpret(call);
  assert_true(compare(call).is_inconclusive);
  set(call, "Y", 0, 5);
  assert_false(compare(call).is_inconclusive);
}

static void a_nan_that_the_program_avoids_is_wrong(void **state) {
  static const char *const BODIES[] = {
      "Z[i] = X[i] * 7e11  top = max[i](Z[i])  Y[i] = exp(Z[i] - top)",
      "Z[i] = X[i] * 0.3  top = max[i](Z[i])  Y[i] = sqrt(top - Z[i])",
      "Z[i] = X[i] * 0.3 - 3.4028234e38  top = max[i](Z[i])  Y[i] = exp(Z[i] - top)",
      "Y[i] = cumprod[i](i == 1 ? 0 : 1e9 * X[i])",
      "Y[i] = sum[j](X[i] * 1e20 * 1e-20 * (X[j] * 1e20))",
  };
  for (int i = 0; i < COUNT_OF(BODIES); i++) {
    Call *call = *state;
    call = begin(
        state, text_format(&call->arena, "kernel k(X: f32[20]) -> (Y: f32[20]) { %s }", BODIES[i]),
        1, 2);
    interpret(call);
    assert_passes(call);
    for (int place = 0; place < 20; place++) set(call, "Y", place, NAN);
    assert_int_equal(compare(call).wrong, 20);
  }
}

static void a_fused_product_may_escape_overflow(void **state) {
  Call *call =
      begin(state, "kernel k(X: f32[1]) -> (Y: f32[1]) { Y[i] = X[i] * 2 - X[i] }", 3e38, 3e38);
  set(call, "Y", 0, 3e38);
  assert_int_equal(compare(call).wrong, 0);
}

static void a_fused_product_may_escape_underflow(void **state) {
  Call *call =
      begin(state, "kernel k(X: f64[1]) -> (Y: f64[1]) { Y[i] = 0.5 * X[i] + X[i] }", 0, 0);
  set(call, "X", 0, 0x1p-1074);
  set(call, "Y", 0, fma(0.5, 0x1p-1074, 0x1p-1074));
  assert_int_equal(compare(call).wrong, 0);
}

// ---- Elements that were not written ----

static void an_unwritten_element_is_caught(void **state) {
  static const char *const TYPES[] = {"f32", "bf16", "i32", "u8", "bool"};
  for (int i = 0; i < COUNT_OF(TYPES); i++) {
    Call *call = *state;
    const char *text = "kernel k(X: f32[300, 200]) -> (Y: %s[300, 200]) { Y[i, j] = %s(X[i, j]) }";
    call = begin(state, text_format(&call->arena, text, TYPES[i], TYPES[i]), 1, 9);
    interpret(call);
    Type type = array_named(call, "Y")->type;
    memset((char *)data(call, "Y") + (ptrdiff_t)(123 * 200 + 77) * type_bytes(type),
           reference_poison(type), (size_t)type_bytes(type));
    // Even a sample of a few elements finds it.
    for (call->options.budget = 0; call->options.budget <= 100; call->options.budget += 100) {
      Comparison comparison = compare(call);
      assert_int_equal(comparison.wrong, 1);
      assert_true(comparison.worst.is_poisoned && comparison.worst.at[0] == 123 &&
                  comparison.worst.at[1] == 77);
      assert_true(call->options.budget ? comparison.compared < 100
                                       : comparison.compared == comparison.elements);
    }
  }
}

// ---- Decisions that rounding may tip ----

// Y[0] is decided by a sum that is within rounding of 1, and Y[1] by one that is clearly 2.
static void check_tipping(void **state, const char *type, const char *decision, double tipped,
                          double wrong) {
  Call *call = *state;
  const char *text = "kernel k(X: f32[2, 10]) -> (Y: %s[2]) { S[i] = sum[k](X[i, k])  Y[i] = %s }";
  call = begin(state, text_format(&call->arena, text, type, decision), 0.1, 0.1);
  for (int k = 0; k < 10; k++) set(call, "X", 10 + k, 0.25);
  interpret(call);
  assert_true(get(call, "Y", 0) != tipped && get(call, "Y", 1) != wrong);
  set(call, "Y", 0, tipped);
  assert_int_equal(compare(call).wrong, 0);
  set(call, "Y", 1, wrong);
  assert_int_equal(compare(call).wrong, 1);
}

static void near_ties_may_go_either_way(void **state) {
  check_tipping(state, "bool", "S[i] > 1", true, false);
  check_tipping(state, "f32", "S[i] >= 1 && S[i] < 3 ? 5 : -5", -5, -5);
  check_tipping(state, "f32", "floor(S[i])", 0, 1);
  check_tipping(state, "i32", "7 * i32(S[i])", 0, 7);
  check_tipping(state, "f32", "S[i] % 1", 0.9999999, 0.6);
  check_tipping(state, "f32", "X[i32(S[i]) % 2, 0]", 0.1, 0.25);
  check_tipping(state, "i64", "argmax[k in 0..2](k == 0 ? 1 : S[i])", 1, 0);
  check_tipping(state, "f32", "f32(bf16(S[i] * 257))", 258, 640);
}

static void a_quotient_that_decides_is_exact(void **state) {
  Call *call =
      begin(state, "kernel k(X: f32[1]) -> (Y: f32[1]) { Y[i] = floor(X[i] / 7) }", 21, 21);
  set(call, "Y", 0, 2);
  assert_int_equal(compare(call).wrong, 1);
}

static void a_quotient_that_needs_no_rounding_is_exact(void **state) {
  Call *call =
      begin(state, "kernel k(X: f32[1]) -> (Y: bool[1]) { Y[i] = X[i] / 82 >= 0.5 }", 41, 41);
  assert_int_equal(compare(call).wrong, 1);
}

static void exact_ties_go_to_the_first(void **state) {
  Call *call = begin(state, "kernel k(X: f32[9]) -> (Y: i64) { Y = argmax[i](X[i]) }", 3, 3);
  assert_int_equal(compare(call).wrong, 0);
  set(call, "Y", 0, 1);
  assert_int_equal(compare(call).wrong, 1);
}

static void any_colliding_store_may_win(void **state) {
  Call *call = begin(state, "kernel k(X: i32[2]) -> (Y: i32[3]) { Y[X[i]] = 10 + i32(i) }", 1, 1);
  for (int value = 10; value <= 13; value++) {
    set(call, "Y", 1, value);
    if (value != 12) assert_int_equal(compare(call).wrong, value == 13);
  }
}

static void a_doubtful_bin_affects_only_its_neighbours(void **state) {
  Call *call = begin(state, "kernel k(X: f32[40]) -> (Y: i32[10]) { Y[i32(X[i] * 10 - 0)] += 1 }",
                     0.75, 0.75);
  set(call, "X", 0, 0.3);
  interpret(call);
  set(call, "Y", 2, 1);
  set(call, "Y", 3, 0);
  assert_int_equal(compare(call).wrong, 0);
  set(call, "Y", 7, 38);
  assert_int_equal(compare(call).wrong, 1);
}

// ---- Attention ----

static void attend(const Call *call, int keys) {
  for (int i = 0; i < 8; i++) {
    float weighted = 0;
    float total = 0;
    for (int j = 0; j < keys; j++) {
      float weight = exp2f(get(call, "S", 256 * i + j) * 1.442695F - 1.2F);
      weighted += (float)scalar_from_double(TYPE_BF16, weight).f * get(call, "V", j);
      total += weight;
    }
    set(call, "Y", i, weighted / total);
  }
}

static void a_softmax_may_round_its_weights(void **state) {
  Call *call = begin(state,
                     "kernel k(S: f32[8, 256], V: bf16[256]) -> (Y: f32[8]) {"
                     "  E[i, j] = exp(S[i, j] - max[l](S[i, l]))"
                     "  Y[i] = sum[j](E[i, j] / sum[l](E[i, l]) * V[j]) }",
                     -1, 1);
  set(call, "V", 255, 1);
  attend(call, 256);
  assert_int_equal(compare(call).wrong, 0);
  attend(call, 255);
  assert_int_equal(compare(call).wrong, 8);
}

// ---- Sampling ----

static void a_sample_needs_no_room_for_temporaries(void **state) {
  Call *call = begin(state,
                     "kernel k(X: f32[20000]) -> (Y: f32[20000]) {"
                     "  T[i, j, l] = X[i] * X[j] * X[l]"
                     "  Y[i] = sum[j](T[i, j, j]) }",
                     0.5, 0.5);
  call->options.budget = 1000000;
  for (int i = 0; i < 20000; i++) set(call, "Y", i, 2500);
  Comparison comparison = compare(call);
  assert_true(comparison.wrong == 0 && comparison.compared > 2 && comparison.compared < 20000);
  set(call, "Y", 19999, 2502);
  assert_int_equal(compare(call).wrong, 1);
}

static void demand_every_element(Machine *machine, void *context) {
  const Call *call = context;
  const Array *output = array_named(call, "Y");
  machine_bind(machine, &call->arguments);
  machine->scope.arrays[output->id]->view.data = NULL;
  demand_define(machine);
  const Contents *contents = machine->scope.arrays[output->id];
  for (int64_t place = contents_count(contents) - 1; place >= 0; place--) {
    int64_t at[MAX_RANK];
    contents_locate(contents, place, at);
    assert_true(demand_result(machine, contents, at).scalar.f == get(call, "Y", place));
  }
}

static void single_elements_equal_the_whole_run(void **state) {
  static const char *const BODIES[] = {
      "Y[i, j] = cumsum[i](cummax[j](X[i, j]))",
      "Y[i, j] = X[i, j]  Y[i in 0..7, j in 0..7] = Y[j, i]",
      "Y[2 * i + r - 1, j]? += X[i, j] * X[r, j] where i in 0..9, r in 0..3",
      "Y[i64(X[i, 0]), i64(X[i, 1])] max= X[i, 2] + 1",
      "Y[i64(X[i, 0]), j] += X[i, j]",
      "Y[8 - i, 0] = X[i, 1]  Y[i in 0..7, i] += 2",
      "Y[i, j] = cumsum[j](X[i - 1, j]) + softmax[i](X[i - 1, j]) where i > 0, X[i, j] > 2",
      "Y[i64(X[i + 1, 0]), j] += X[i, j] where i < 8, X[i, j] > 1",
      "const T = [2, 0.5]  Y[i, j] = 1  Y[i, j] *= T[j % 2] * X[i - 3, j + 2] ?? mirror",
      "Y[i, j in 0..min(i, 7)] = X[i, j] / sum[k](X[k, j])",
      "for t in 1..9 { T[j] = Y[t - 1, j] + X[t, j]  Y[t, j] = T[j] + (T[j - 1] ?? 0) }",
      "for t in 0..3000 { Y[i in 0..1, j in 0..2] = Y[i, 1 - j] * 0.5 + X[i, j] + Y[i, j] * 0.25 }",
  };
  for (int i = 0; i < COUNT_OF(BODIES); i++) {
    Call *call = *state;
    call = begin(
        state,
        text_format(&call->arena, "kernel k(X: f32[9, 7]) -> (Y: f32[9, 7]) { %s }", BODIES[i]), 0,
        7);
    interpret(call);
    Machine machine = {
        .program = call->program, .diagnostics = &call->diagnostics, .tracks_errors = true};
    assert_int_equal(machine_try(&machine, demand_every_element, call), INTERP_OK);
    machine_free(&machine);
  }
}

static void hopeless_samples_are_given_up(void **state) {
  Call *call = begin(
      state, "kernel k(X: f32[2]) -> (Y: f32) { Y = sum[i in 0..i64(1) << 50](X[i % 2]) }", 0, 1);
  Reference *reference;
  call->options.limit = 1000;
  assert_int_equal(reference_create(call->program, &call->arguments, &call->options,
                                    &call->diagnostics, &reference),
                   INTERP_TOO_LARGE);
  assert_null(reference);
}

// ---- The order of the work ----

static void execute(Machine *machine, void *call) {
  machine_bind(machine, &((Call *)call)->arguments);
  execute_program(machine);
}

static void the_work_is_linear(void **state) {
  static const char *const BODIES[] = {
      "Y[i, j] = X[i, j] / max[k](X[k, j]) - max[k, l](X[k, l])",
      "Y[i, j] = cumsum[i](X[i, j]) + cummax[j](cumsum[i](X[i, j]))",
      "for t in 1..200 { Y[t, j] = Y[t - 1, j] + X[t, j] }",
  };
  for (int i = 0; i < COUNT_OF(BODIES); i++) {
    Call *call = *state;
    call = begin(state,
                 text_format(&call->arena,
                             "kernel k(X: f32[200, 200]) -> (Y: f32[200, 200]) { %s }", BODIES[i]),
                 1, 2);
    Machine machine = {.program = call->program, .diagnostics = &call->diagnostics};
    assert_int_equal(machine_try(&machine, execute, call), INTERP_OK);
    assert_in_range(machine.steps, 200 * 200, 20 * 200 * 200);
    machine_free(&machine);
  }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_reordered_sum_passes),
      TEST(a_dropped_last_term_is_caught),
      TEST(a_swapped_index_is_caught),
      TEST(a_serial_sum_with_biased_roundings_passes),
      TEST(a_crowded_bin_may_not_drift),
      TEST(a_chain_may_leave_the_range_in_another_order),
      TEST(a_loop_that_accumulates_may_be_reordered),
      TEST(a_factor_may_not_leave_its_sum_to_underflow),
      TEST(tf32_passes_only_when_it_was_asked_for),
      TEST(cancellation_keeps_the_error_of_what_cancelled),
      TEST(a_recurrence_keeps_a_narrow_tolerance),
      TEST(chaos_is_inconclusive),
      TEST(errors_cancel_in_a_wave_whole_or_sampled),
      TEST(stored_ties_may_all_go_one_way),
      TEST(too_many_nans_are_inconclusive),
      TEST(a_nan_that_the_program_avoids_is_wrong),
      TEST(a_fused_product_may_escape_overflow),
      TEST(a_fused_product_may_escape_underflow),
      TEST(an_unwritten_element_is_caught),
      TEST(near_ties_may_go_either_way),
      TEST(a_quotient_that_decides_is_exact),
      TEST(a_quotient_that_needs_no_rounding_is_exact),
      TEST(exact_ties_go_to_the_first),
      TEST(any_colliding_store_may_win),
      TEST(a_doubtful_bin_affects_only_its_neighbours),
      TEST(a_softmax_may_round_its_weights),
      TEST(a_sample_needs_no_room_for_temporaries),
      TEST(single_elements_equal_the_whole_run),
      TEST(hopeless_samples_are_given_up),
      TEST(the_work_is_linear),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
