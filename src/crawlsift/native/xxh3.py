"""XXH3-64 with seed 0, for kernels, where a call into the xxhash package would cost more than
the hash. The constants are those of the xxHash specification."""

import struct
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from crawlsift.native.compiling import helper, inlined
from crawlsift.native.machine import (
    I32,
    I64,
    INT,
    UINT,
    VOID,
    constant,
    copy_bytes,
    load8,
    load32,
    load64,
    operation,
    read,
    rotate_left,
    swap_bytes,
    u64,
    write,
)

SECRET = bytes.fromhex(
    "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
    "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
    "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
    "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
    "eac5ac8334d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e"
    "2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
)
_secret = constant("xxh3_secret", SECRET)
# As numbers, the first words go into the instructions themselves.
_KEY = tuple(map(u64, struct.unpack_from("<9Q", SECRET)))
_SMALL_PRIMES = 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D
PRIME_1, _PRIME_2, _PRIME_3, _PRIME_4, _PRIME_5 = map(
    u64,
    (
        0x9E3779B185EBCA87,
        0xC2B2AE3D27D4EB4F,
        0x165667B19E3779F9,
        0x85EBCA77C2B2AE63,
        0x27D4EB2F165667C5,
    ),
)
_MIXER_1, _MIXER_2 = u64(0x165667919E3779F9), u64(0x9FB21C651E98DF25)
_FIRST_SUMS = (
    *(_SMALL_PRIMES[2], PRIME_1, _PRIME_2, _PRIME_3),
    *(_PRIME_4, _SMALL_PRIMES[1], _PRIME_5, _SMALL_PRIMES[0]),
)
_first_sums = constant("xxh3_sums", b"".join(int(n).to_bytes(8, "little") for n in _FIRST_SUMS))
_STRIPE = ir.VectorType(I64, 8)
_stack_stripe = operation(INT())(lambda b: b.ptrtoint(cgutils.alloca_once(b, _STRIPE), I64))


@operation(UINT(UINT, UINT))
def _folded_product(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), I64)


@operation(VOID(INT, INT, INT))
def _add_stripe(builder: Any, sums: Any, at: Any, key: Any) -> None:
    data = read(builder, at, _STRIPE)
    keyed = builder.xor(data, read(builder, key, _STRIPE))
    product = builder.mul(builder.and_(keyed, _STRIPE(2**32 - 1)), builder.lshr(keyed, _STRIPE(32)))
    swapped = builder.shuffle_vector(data, data, ir.VectorType(I32, 8)([i ^ 1 for i in range(8)]))
    write(builder, sums, builder.add(read(builder, sums, _STRIPE), builder.add(product, swapped)))


@operation(VOID(INT, INT))
def _scramble(builder: Any, sums: Any, key: Any) -> None:
    old = read(builder, sums, _STRIPE)
    keyed = builder.xor(
        builder.xor(old, builder.lshr(old, _STRIPE(47))), read(builder, key, _STRIPE)
    )
    write(builder, sums, builder.mul(keyed, _STRIPE(_SMALL_PRIMES[0])))


@inlined
def _keyed(at: int, first: Any, second: Any) -> Any:
    return _folded_product(load64(at) ^ first, load64(at + 8) ^ second)


@inlined
def _mix(at: int, key: int) -> Any:
    return _keyed(at, load64(key), load64(key + 8))


@inlined
def _avalanche(state: Any) -> Any:
    state = (state ^ (state >> u64(37))) * _MIXER_1
    return state ^ (state >> u64(32))


@inlined
def hash_two_words(first: Any, last: Any, size: int) -> Any:
    """The hash of 9 to 16 bytes, given the first and the last eight."""
    low, high = first ^ _KEY[3] ^ _KEY[4], last ^ _KEY[5] ^ _KEY[6]
    return _avalanche(u64(size) + swap_bytes(low) + high + _folded_product(low, high))


@helper
def _hash_short(at: int, size: int) -> Any:
    key = _secret()
    if size > 8:
        return hash_two_words(load64(at), load64(at + size - 8), size)
    if size >= 4:
        state = u64(load32(at + size - 4)) | u64(load32(at)) << u64(32)
        state ^= _KEY[1] ^ _KEY[2]
        state = (state ^ rotate_left(state, 49) ^ rotate_left(state, 24)) * _MIXER_2
        state = (state ^ ((state >> u64(35)) + u64(size))) * _MIXER_2
        return state ^ (state >> u64(28))
    state = _KEY[7] ^ _KEY[8]
    if size:
        joined = load8(at) << 16 | load8(at + (size >> 1)) << 24 | load8(at + size - 1) | size << 8
        state = u64(joined ^ load32(key) ^ load32(key + 4))
    state = (state ^ (state >> u64(33))) * _PRIME_2
    state = (state ^ (state >> u64(29))) * _PRIME_3
    return state ^ (state >> u64(32))


@helper
def _hash_long(at: int, size: int) -> Any:
    key, state = _secret(), u64(size) * PRIME_1
    if size <= 128:
        for i in range((size + 31) >> 5):
            state += _mix(at + 16 * i, key + 32 * i)
            state += _mix(at + size - 16 * i - 16, key + 32 * i + 16)
    elif size <= 240:
        for i in range(size >> 4):
            state += _mix(at + 16 * i, key + (16 * i if i < 8 else 16 * i - 125))
            if i == 7:
                state = _avalanche(state)
        state += _mix(at + size - 16, key + 119)
    else:
        sums = _stack_stripe()
        copy_bytes(sums, _first_sums(), 64)
        for stripe in range((size - 1) >> 6):
            _add_stripe(sums, at + 64 * stripe, key + 8 * (stripe & 15))
            if stripe & 15 == 15:
                _scramble(sums, key + 128)
        _add_stripe(sums, at + size - 64, key + 121)
        for i in range(4):
            state += _mix(sums + 16 * i, key + 11 + 16 * i)
    return _avalanche(state)


@inlined
def xxh3(at: int, size: int) -> Any:
    if size <= 16:
        return _hash_short(at, size)
    if size > 64:
        return _hash_long(at, size)
    end = at + size
    state = u64(size) * PRIME_1 + _keyed(at, _KEY[0], _KEY[1]) + _keyed(end - 16, _KEY[2], _KEY[3])
    if size > 32:
        state += _keyed(at + 16, _KEY[4], _KEY[5]) + _keyed(end - 32, _KEY[6], _KEY[7])
    return _avalanche(state)
