#pragma once

#include <deque>

#include "state/board.h"

namespace tranche::test {

/// The test links virtual_board.cpp in place of state/board.cpp, so every Board is this one.
std::deque<BoardEntry>& virtualBoard();

}  // namespace tranche::test
