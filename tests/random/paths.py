"""The ways in which a product can run on tensor cores, and a search for programs that take each.

Most need a schedule, or sizes and types that chance seldom brings together. So seeds of one step
are planned in turn, which is quick, until the plan shows the path.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import hierrt
from kernel import LARGE
from programs import generate
from trial import add_schedule, compile_case

SEEDS_SEARCHED, SCHEDULES_TRIED = 1000, 10
BOTH, MMA, WGMMA = ("mma", "wgmma"), ("mma",), ("wgmma",)
STREAM = r"skeleton\(stream\)"


class Path(NamedTuple):
    step: str
    signs: tuple  # patterns that all occur in the case's traits, or in what --emit ir prints
    units: tuple = BOTH
    budget: int = 20000


KINDS = {
    "mlp": Path("mlp", (STREAM,)),
    "weighted": Path("weighted", (STREAM,)),
    "backward": Path("attention_backward", (f"(?s){STREAM}.*{STREAM}",)),
    "strips": Path("gradients_of_logits", (r"_strip\b",)),
    "fold": Path("product_within_a_fold", ("of its own tile",)),
    "fold_spans": Path("product_within_a_fold", ("of its own span",)),
    "fold_of_several": Path("folded_product", ("(?s)of its own.*of its own",), budget=LARGE),
    "fold_of_a_loss": Path("folded_product", ("_over_", "of its own"), budget=LARGE),
    "fold_of_an_image": Path("mean_of_convolution", ("_over_", "of its own"), budget=LARGE),
    "pool": Path("pooled_convolution", ("holds whole windows",)),
    "whole_rows": Path("folded_product", ("holds whole rows",)),
    "rows_by_key": Path("grouped_product", (r"_order\b",)),
    "rows_by_range": Path("grouped_product", (r"_through\b",)),
    "gathered_rows": Path("gathered_product", ("skeleton.contract",)),
    "scatter": Path("experts", (r"_order\b", "scatters")),
    "terms_by_range": Path("product_over_ranges", ("skeleton.contract",), MMA),
    "terms_by_key": Path("product_by_key", ("skeleton.contract",)),
    "block_sparse": Path("block_sparse_product", ("skeleton.contract",), MMA),
    "masked_tiles": Path("masked_product", (r"_needed\b",), budget=LARGE),
    "lengths": Path("cached_attention", (STREAM,)),
    "pages": Path("cached_attention", (STREAM, "paged"), MMA),
    "documents": Path("document_attention", (STREAM, r"_shares\b"), budget=LARGE),
    "interleaved": Path("interleaved_product", (r"_matrices\b",)),
    "transposed": Path("spread_convolution", ("transposed", "strided")),
    "dilated": Path("spread_convolution", ("dilated",)),
    "blocks": Path("spread_convolution", (r"_blocks\b",), MMA),
    "exchange": Path("spread_convolution", ("change hands",)),
    "emulated": Path("formatted_product", ("by 6 products",)),
    "emulated_beside_16_bits": Path("formatted_product", ("by [235] products",)),
    "fp8": Path("formatted_product", ("_tile: f8e", "next_scale"), WGMMA),
    "fp8_widened": Path("formatted_product", ("eight_bits", "_tile: f16", "next_scale")),
    "4_bit": Path("formatted_product", ("packed_weights",)),
    "4_bit_raw": Path("formatted_product", ("hd_unpack", "_raw"), MMA),
}
PATHS = {
    f"{name}.{unit}": path._replace(units=(unit,))
    for name, path in KINDS.items()
    for unit in path.units
}


def case_on(name, seed):
    """Its arrays are contiguous, as they were when it was planned."""
    return replace(generate(seed, PATHS[name].budget, PATHS[name].step), layouts={})


def plan_on(path, case, arch):
    """The case's plan, if that takes the path."""
    try:
        plan = compile_case(case, arch=arch).emit("ir", **case.passed)
    except hierrt.ProgramError:
        return None
    text = " ".join([*case.traits, plan])
    units = tuple(set(re.findall(r"skeleton\(\w+\) unit\((w?g?mma)\)", plan)))
    is_taken = units == path.units and all(re.search(sign, text) for sign in path.signs)
    return plan if is_taken else None


def tensor_core_lines(plan):
    return re.findall(r"skeleton\(\w+\) unit\(w?g?mma\).*", plan)


def search(name, first, arch, with_schedule):
    """The first seed from `first` whose case takes the path, and that case. A random schedule must
    keep to the path, and change how the tensor cores run."""
    path = PATHS[name]
    for seed in range(first, first + SEEDS_SEARCHED):
        case = case_on(name, seed)
        plan = not case.must_fault and plan_on(path, case, arch)
        if plan and not with_schedule:
            return seed, case
        for turn in range(SCHEDULES_TRIED if plan else 0):
            other = replace(case)
            add_schedule(other, seed + turn, arch)
            changed = plan_on(path, other, arch)
            if changed and tensor_core_lines(changed) != tensor_core_lines(plan):
                return seed, other
    raise LookupError(f"no seed from {first} to {seed} takes the path {name}")
