// Compiles just where the compiler and its library are new enough for samebits.
#if defined(__clang__) ? __clang_major__ < 14 : __GNUC__ < 11
#error "it is older than GCC 11 or Clang 14"
#endif

#include <version>

#if !defined(_GLIBCXX_RELEASE) || _GLIBCXX_RELEASE < 11
#error "it must use libstdc++, as PyTorch does, from GCC 11 or newer"
#endif

int main() {}
