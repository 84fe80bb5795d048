// A product that is not yet rounded, so that a sum can fuse it. src/fusing.cpp puts these in.
#ifndef EMULATOR_PRODUCT_HPP
#define EMULATOR_PRODUCT_HPP

#define EMU_INLINE __attribute__((always_inline)) inline

template <class T> constexpr bool emu_is_float = T(0.5) != T(0) && !__is_same(T, bool);

// A value that is no product has a `b` of 1.
template <class T> struct EmuProduct {
  T a, b;

  EmuProduct() = default;
  EMU_INLINE EmuProduct(T left, T right) : a(left), b(right) {}
  template <class U> EMU_INLINE EmuProduct(U value) : a(value), b(1) {}
  EMU_INLINE T rounded() const { return a * b; }
  EMU_INLINE operator T() const { return a * b; }
  EMU_INLINE EmuProduct operator-() const { return {T(-a), b}; }
};

template <class A, class B> EMU_INLINE constexpr auto emu_times(A a, B b) {
  if constexpr (emu_is_float<decltype(a * b)>)
    return EmuProduct<decltype(a * b)>(a, b);
  else
    return a * b;
}

// A product is rounded before it is widened.
template <class T, class U> EMU_INLINE auto operator+(EmuProduct<T> p, U c) {
  if constexpr (!emu_is_float<T> || !__is_same(T, decltype(p.a + c)))
    return p.a * p.b + c;
  else if constexpr (sizeof(T) == 4)
    return __builtin_fmaf(p.a, p.b, c);
  else
    return __builtin_fma(p.a, p.b, c);
}
template <class T, class U> EMU_INLINE auto operator+(U c, EmuProduct<T> p) { return p + c; }
template <class T, class U> EMU_INLINE auto operator-(U c, EmuProduct<T> p) { return -p + c; }
template <class T, class U> EMU_INLINE auto operator-(EmuProduct<T> p, U c) {
  return p + -decltype(p.a + c)(c);
}

// Of two products, the first is fused.
template <class T, class U> EMU_INLINE auto operator+(EmuProduct<T> p, EmuProduct<U> q) {
  return p.b == 1 ? q + p.a : p + q.rounded();
}
template <class T, class U> EMU_INLINE auto operator-(EmuProduct<T> p, EmuProduct<U> q) {
  return p + -q;
}

template <class T, class U> EMU_INLINE void operator+=(U &c, EmuProduct<T> p) { c = c + p; }
template <class T, class U> EMU_INLINE void operator-=(U &c, EmuProduct<T> p) { c = c - p; }

#define EMU_UPDATE(update, Right, result)                                                          \
  template <class T, class U> EMU_INLINE void operator update(EmuProduct<T> &p, Right c) {         \
    p = result;                                                                                    \
  }
EMU_UPDATE(+=, U, p + c)
EMU_UPDATE(-=, U, p - c)
EMU_UPDATE(+=, EmuProduct<U>, p + c)
EMU_UPDATE(-=, EmuProduct<U>, p - c)
EMU_UPDATE(*=, U, emu_times(p.rounded(), c))
EMU_UPDATE(/=, U, p.rounded() / c)

#endif
