// Kernels as PTX text, which the driver compiles. Each takes one 32-bit parameter.
#pragma once

#include <cstdint>
#include <string>

namespace tranche::loads {

/// "spin": the parameter is the number of iterations.
std::string spinPtx();

/// "empty", in a module with `bytes` of global variables.
std::string globalsPtx(uint64_t bytes);

/// "deep", whose every thread needs `bytes` of stack.
std::string stackPtx(uint64_t bytes);

/// "greedy", which calls malloc.
std::string heapPtx();

}  // namespace tranche::loads
