"""Random programs. Each is a few steps, and each step is a family of statements with its shapes,
types and expressions left to chance. Later steps read what earlier ones stored.
"""

import calls
import chains
import corners
import delicate
import formats
import forms
import formulas
import numpy as np
import ragged
import resident
import skewed
import sorts
import spellings
import stencils
from expressions import at
from kernel import Dim, Kernel
from statements import stepped, use, writable


def take_step(kernel, steps):
    step = kernel.pick(*steps)
    kernel.steps.append(step.__name__)
    step(kernel)


def loop(kernel):
    """A loop over other steps. What they leave in its temporaries is added to outputs."""
    name, before = kernel.name("t"), len(kernel.arrays)
    count = kernel.pick(0, 1, 2, 3, 3)
    limit, condition = count, ""
    if kernel.chance(0.35):
        limit = kernel.pick(2, 3, 20, 20)
        stops = kernel.subscript_array([Dim("2", 2)], np.array([count, 1])).name
        condition = f" while {name} < {kernel.pick(f'{stops}[0]', f'sum[n]({stops}[n]) - 1')}"
    span = f"0..{kernel.scalar('i32', limit) if kernel.chance(0.5) else limit}"
    kernel.say(f"for {name} in {span if condition else stepped(kernel, span)}{condition} {{")
    kernel.loops.append(name)
    for _ in range(kernel.pick(1, 1, 2)):
        take_step(kernel, [step for step in STEPS if step is not loop or len(kernel.loops) < 2])
    for array in [array for array in kernel.arrays[before:] if array.role == "temporary"]:
        if not array.is_read:
            publish(kernel, array, "max=" if array.kind == "bool" else "+=")
        kernel.arrays.remove(array)
    kernel.loops.pop()
    kernel.say("}")


STEPS = (
    *[corners.general] * 7,
    *[formulas.contraction] * 4,
    *[formats.formatted_product] * 2,
    *[corners.combine, corners.scatter, formulas.stencil, formulas.row_program, formulas.scan] * 2,
    *(corners.in_place, corners.permute, corners.reshape, corners.concatenate, corners.borders),
    *(formulas.transpose, formulas.convolution, formulas.pooling, *[formulas.attention] * 3),
    *(formulas.sliding_scatter, formulas.chain, formulas.weighted_product, formulas.all_pairs),
    *(formulas.ragged, formulas.recurrence, formulas.elimination, loop, loop, loop),
    formulas.linear_recurrence,
    *(formulas.long_filter, *[delicate.scaled_softmax] * 2, delicate.compared_quotient),
    *(delicate.factor_in_a_sum, delicate.running_product, delicate.mixed_signs),
    *(delicate.whole_numbers, delicate.ragged_layer, corners.tangle),
    *(chains.mlp, chains.weighted, chains.attention_backward, chains.folded_product),
    *(chains.gradients_of_logits, ragged.gathered_product, ragged.document_attention),
    *(chains.product_within_a_fold, chains.mean_of_convolution, chains.pooled_convolution),
    *(*[spellings.c_loops] * 3, spellings.under_equality, spellings.padded_copy),
    *(*[forms.conditional] * 3, forms.product, forms.shrinking, *[forms.table_filter] * 2),
    *(forms.array_function, forms.softmax_attention),
    *(*[sorts.sorted_rows] * 3, sorts.rank_filter, sorts.sorted_segments),
    *(stencils.stencil_pipeline, stencils.stencil_loop, resident.resident_loop),
    *(ragged.grouped_product, ragged.experts, ragged.product_over_ranges, ragged.masked_product),
    *(ragged.interleaved_product, *[ragged.spread_convolution] * 2, ragged.cached_attention),
    *(ragged.product_by_key, ragged.block_sparse_product),
    *(skewed.skewed_rows, skewed.solver),
)


def publish(kernel, array, sign):
    indices = kernel.indices_of(array.dims)
    output = writable(kernel, array.kind, array.dims, "output")
    kernel.say(f"{at(output, indices)} {sign} {use(array, indices)}")


def generate(seed, budget, only=None):
    """The case for a seed. No statement has many more points than `budget`."""
    if only == "call" or (not only and seed % 6 == 5):
        return calls.map_over(generate_kernel(seed, budget // 2), seed).case
    return generate_kernel(seed, budget, only)


def generate_kernel(seed, budget, only=None):
    kernel = Kernel(seed, budget)
    for _ in range(1 if only else kernel.pick(1, 1, 1, 2, 2, 3)):
        take_step(kernel, [step for step in STEPS if only in (None, step.__name__)])
    for array in list(kernel.arrays):
        if array.role == "temporary" and (not array.is_read or kernel.chance(0.1)):
            publish(kernel, array, "=")
    if kernel.chance(0.03):
        corners.fault(kernel)
    return kernel.finish()
