// Arithmetic on the vector type V, whose masks are M. These are plain functions, included once for
// each type, so that a number converts to a vector where a formula mixes the two.

SAMEBITS_INLINE V operator+(V a, V b) { return hn::Add(a.raw, b.raw); }
SAMEBITS_INLINE V operator-(V a, V b) { return hn::Sub(a.raw, b.raw); }
SAMEBITS_INLINE V operator*(V a, V b) { return hn::Mul(a.raw, b.raw); }
SAMEBITS_INLINE V operator/(V a, V b) { return hn::Div(a.raw, b.raw); }
SAMEBITS_INLINE V operator-(V x) { return hn::Neg(x.raw); }
SAMEBITS_INLINE V fma(V a, V b, V c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
SAMEBITS_INLINE V sqrt(V x) { return hn::Sqrt(x.raw); }
SAMEBITS_INLINE V abs(V x) { return hn::Abs(x.raw); }
SAMEBITS_INLINE V floor(V x) { return hn::Floor(x.raw); }
SAMEBITS_INLINE V ceil(V x) { return hn::Ceil(x.raw); }
SAMEBITS_INLINE V trunc(V x) { return hn::Trunc(x.raw); }
SAMEBITS_INLINE V nearbyint(V x) { return hn::Round(x.raw); }
SAMEBITS_INLINE V copysign(V x, V from) { return hn::CopySign(x.raw, from.raw); }

SAMEBITS_INLINE M operator!(M a) { return {hn::Not(a.raw)}; }
SAMEBITS_INLINE M operator&&(M a, M b) { return {hn::And(a.raw, b.raw)}; }
SAMEBITS_INLINE M operator||(M a, M b) { return {hn::Or(a.raw, b.raw)}; }
SAMEBITS_INLINE M operator==(V a, V b) { return {hn::Eq(a.raw, b.raw)}; }
// Highway's own Ne is false for NaN on some targets.
SAMEBITS_INLINE M operator!=(V a, V b) { return !(a == b); }
SAMEBITS_INLINE M operator<(V a, V b) { return {hn::Lt(a.raw, b.raw)}; }
SAMEBITS_INLINE M operator<=(V a, V b) { return {hn::Le(a.raw, b.raw)}; }
SAMEBITS_INLINE M operator>(V a, V b) { return b < a; }
SAMEBITS_INLINE M operator>=(V a, V b) { return b <= a; }
SAMEBITS_INLINE M is_nan(V x) { return {hn::IsNaN(x.raw)}; }
SAMEBITS_INLINE V select(M condition, V yes, V no) {
  return hn::IfThenElse(condition.raw, yes.raw, no.raw);
}

SAMEBITS_INLINE V bitwise_or(V a, V b) { return hn::Or(a.raw, b.raw); }
SAMEBITS_INLINE bool any(M mask) { return !hn::AllFalse(hn::DFromV<decltype(V::raw)>(), mask.raw); }

#undef V
#undef M
