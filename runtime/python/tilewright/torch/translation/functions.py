"""The functions that a translation may call. Those that it does call are put before its operator."""

import functools
import re

# Of atan(t) / t in s = t², with alternating signs: interpolated at Chebyshev's points, for t up to tan(π / 8).
_TERMS = """
    1.0 0.3333333333333325 0.19999999999898274 0.14285714266073962 0.11111109635062966 0.09090852509603124
    0.07691054298962278 0.0664960461708988 0.057362765043056 0.04483151242111993 0.022748017702420787
"""
# Likewise for t up to 1, with an error of 3e-6. Results of 16 bits need no more, and save a root and a division.
_SHORT_TERMS = "1.0 0.33332902 0.1996855 0.13896126 0.092293 0.04486639 0.01057867"


def _series(terms: str) -> str:
    return functools.reduce(lambda rest, term: f"{term} - s * ({rest})", reversed(terms.split()))


def _angles(prefix: str) -> str:
    first, upper = f"{prefix}first_angle", f"{prefix}upper_angle"
    return f"""\
fn {first}(a, b) = reflect({prefix}atan_to_one(slope(a, b)), a > b, 1.5707963267948966)
fn {upper}(y, x) = reflect({first}(y, abs(x)), is_negative(x), 3.141592653589793)
fn {prefix}atan2(y, x) = where(is_negative(y), -1.0, 1.0) * {upper}(abs(y), x)
fn {prefix}atan(x) = sign(x) * {first}(abs(x), 1.0)
fn {prefix}asin(x) = sign(x) * {first}(abs(x), sqrt((1 - x) * (1 + x)))
fn {prefix}acos(x) = {upper}(sqrt((1 - x) * (1 + x)), x)"""


# Each comes after those that it calls.
_DEFINITIONS = f"""\
fn wrap_unsigned(x, bits) = x & (1 << bits) - 1
fn wrap_signed(x, bits) = x << 64 - bits >> 64 - bits
fn from_end(i, n) = where(i < 0, i + n, i)
fn square(x) = x * x
fn cube(x) = x * x * x
fn sign(x) = (x > 0) - (x < 0)
fn trunc(x) = where(x < 0, ceil(x), floor(x))
fn quotient(a, b) = sign(a) * sign(b) * (abs(a) / abs(b))
fn fmod(a, b) = where(a < 0, -(-a % abs(b)), a % abs(b))
fn floor_quotient(a, b) = where(b == 0, a / b, where(abs(a % b) == inf, -1.0, round((a - a % b) / b)))
fn log10(x) = log(x) * 0.4342944819032518
fn tan(x) = sin(x) / cos(x)
fn sinh(x) = 0.5 * (expm1(x) - expm1(-x))
fn cosh(x) = 0.5 * (exp(x) + exp(-x))
fn asinh_of_positive(x) = where(x > 1e9, log(x) + 0.6931471805599453, log1p(x + x * x / (1 + sqrt(1 + x * x))))
fn asinh(x) = sign(x) * asinh_of_positive(abs(x))
fn acosh(x) = asinh_of_positive(sqrt(x - 1) * sqrt(x + 1))
fn atanh(x) = 0.5 * (log1p(x) - log1p(-x))
fn half_angle(t) = t / (1 + sqrt(1 + t * t))
fn atan_series(s) = {_series(_TERMS)}
fn atan_of_small(t) = t * atan_series(t * t)
fn atan_to_one(t) = 2 * atan_of_small(half_angle(t))
fn short_atan_series(s) = {_series(_SHORT_TERMS)}
fn short_atan_to_one(t) = t * short_atan_series(t * t)
fn slope(a, b) = where(a == b, where(a == 0, 0.0, 1.0), min(a, b) / max(a, b))
fn reflect(angle, does, about) = where(does, about - angle, angle)
fn is_negative(x) = x < 0 or 1 / x < 0
{_angles("")}
{_angles("short_")}
fn silu(x) = x * sigmoid(x)
fn gelu(x) = 0.5 * x * (1 + erf(x * 0.7071067811865476))
fn gelu_tanh(x) = 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))
fn leaky_relu(x, slope) = where(x > 0, x, x * slope)
fn elu(x, alpha, scale, input_scale) = scale * where(x > 0, x, alpha * expm1(x * input_scale))
""".splitlines()

_BY_NAME = {line[len("fn ") : line.index("(")]: line for line in _DEFINITIONS}
NAMES = frozenset(_BY_NAME)


def definitions_for(text: str) -> list[str]:
    needed: list[str] = []
    called = set(re.findall(r"(\w+)\(", text))
    for name, line in reversed(_BY_NAME.items()):
        if name in called:
            needed.insert(0, line)
            called.update(re.findall(r"(\w+)\(", line))
    return needed
