#pragma once

#include <type_traits>

namespace tranche {

template <typename Signature>
class FunctionRef;

/// A view of a callable that outlives it. Allocates nothing.
template <typename R, typename... Args>
class FunctionRef<R(Args...)> {
 public:
  template <typename F>
  requires(!std::is_same_v<F, FunctionRef> && std::is_invocable_r_v<R, const F&, Args...>)
      FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* erased, Args... args) -> R {
          return (*static_cast<const F*>(erased))(args...);
        }) {}

  R operator()(Args... args) const { return invoke_(callable_, args...); }

 private:
  const void* callable_;
  R (*invoke_)(const void*, Args...);
};

}  // namespace tranche
