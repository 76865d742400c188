"""What no loop is compiled to: prefetches, and work on a vector of lanes at once.

Only `_store_kept` knows of CPUs. LLVM fits the rest to whichever it compiles for.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
if _features is None and not numba.config.CPU_NAME:  # type: ignore[attr-defined]
    _features = binding.get_host_cpu_features().flatten() if numba.config.ENABLE_AVX else ""  # type: ignore[attr-defined]
LANES = 16 if "+avx512f" in (_features or "") else 8 if "+avx2" in (_features or "") else 4
GROUP = 64  # scores that `above` tests at once

_BYTE, _INT, _LONG, _FLOAT = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to load `array[index]`, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *given), _BYTE.as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.none(array, types.int64), generate


@intrinsic
def above(_: Any, scores: Any, at: Any, needed: Any) -> Any:
    """A bit for each of the `GROUP` scores from `at` that is above `needed`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = _load(builder, _address(context, builder, scores, *given[:2]), _FLOAT, GROUP)
        mask = builder.fcmp_ordered(">", values, _in_every_lane(builder, given[2], GROUP))
        return builder.bitcast(mask, _LONG)

    return types.uint64(scores, types.int64, types.float32), generate


@intrinsic
def add_bounds(_: Any, found: Any, hopes: Any, cells: Any, at: Any, shift: Any, bounds: Any) -> Any:
    """Adds to each of the hopes from `at` the bound of the tier that its byte of cells gives its rank."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        def lanes(value: Any) -> Any:
            return _in_every_lane(builder, _INT(value) if isinstance(value, int) else value, LANES)

        addresses = [_address(context, builder, signature.args[n], given[n], given[3]) for n in range(3)]
        ranks, hoped = _load(builder, addresses[0], _INT), _load(builder, addresses[1], _FLOAT)
        packed = builder.zext(_load(builder, addresses[2], _BYTE), ranks.type)
        cell = builder.and_(builder.lshr(ranks, lanes(given[4])), lanes(3))
        tier = builder.and_(builder.lshr(packed, builder.add(cell, cell)), lanes(3))
        bound = lanes(_FLOAT(0))
        for number in range(3):
            is_there = builder.icmp_unsigned("==", tier, lanes(number + 1))
            bound = builder.select(is_there, lanes(builder.extract_value(given[5], number)), bound)
        _store(builder, builder.fadd(hoped, bound), addresses[1])

    return types.none(found, hopes, cells, types.int64, types.uint32, bounds), generate


@intrinsic
def keep(_: Any, found: Any, hopes: Any, source: Any, target: Any, needed: Any) -> Any:
    """Moves the candidates from `source` whose hope is `needed` or more to `target`, and counts them."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        def address(array: int, index: int) -> Any:
            return _address(context, builder, signature.args[array], given[array], given[index])

        ranks, hoped = _load(builder, address(0, 2), _INT), _load(builder, address(1, 2), _FLOAT)
        mask = builder.fcmp_ordered(">=", hoped, _in_every_lane(builder, given[4], LANES))
        _store_kept(builder, ranks, mask, address(0, 3))
        _store_kept(builder, builder.bitcast(hoped, ranks.type), mask, address(1, 3))
        return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(LANES))), _LONG)

    return types.int64(found, hopes, types.int64, types.int64, types.float32), generate


def _store_kept(builder: Any, values: Any, mask: Any, address: Any) -> None:
    """Stores the lanes that `mask` chooses first. AVX-512 has an instruction; AVX2 looks a permutation up."""
    if LANES == 16:
        kept = _call(builder, "llvm.x86.avx512.mask.compress.v16i32", values.type, values, values, mask)
        _store(builder, kept, address)
    elif LANES == 8:
        bits = builder.zext(builder.bitcast(mask, _BYTE), _LONG)
        order = builder.zext(builder.load(builder.gep(_orders(builder), [_LONG(0), bits])), values.type)
        _store(builder, _call(builder, "llvm.x86.avx2.permd", values.type, values, order), address)
    else:
        for lane in map(_INT, range(LANES)):
            _store(builder, builder.extract_element(values, lane), address)
            address = builder.gep(address, [builder.zext(builder.extract_element(mask, lane), _LONG)])


def _orders(builder: Any) -> Any:
    """For each mask of eight lanes, those that it chooses and then the others."""
    if "orders" not in builder.module.globals:
        row = ir.VectorType(_BYTE, 8)
        rows = [row(sorted(range(8), key=lambda lane, bits=bits: ~bits >> lane & 1)) for bits in range(256)]  # type: ignore[misc]
        cgutils.global_constant(builder.module, "orders", ir.ArrayType(row, 256)(rows))
    return builder.module.globals["orders"]


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _load(builder: Any, address: Any, element: Any, count: int = LANES) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(element, count).as_pointer()), align=1)


def _store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def _in_every_lane(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)([0] * count))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)
