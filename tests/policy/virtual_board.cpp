#include "policy/virtual_board.h"

#include "policy/virtual_threads.h"

namespace tranche {

using test::virtualBoard;
using test::VirtualThreads;

namespace {

void makeSystemCall() {
  VirtualThreads::get().work(1500ns);
  VirtualThreads::get().catchUp();
}

}  // namespace

std::deque<BoardEntry>& test::virtualBoard() {
  static std::deque<BoardEntry> entries;
  return entries;
}

Board::Board(std::string_view /*folder*/, const CardId& /*card*/) {}

Board::Membership Board::join() {
  if (!index_) {
    index_ = virtualBoard().size();
    virtualBoard().emplace_back();
  }
  return Membership::Joined;
}

void Board::leave() {}

Board::Visit Board::visit() const {
  makeSystemCall();
  return {*this, File()};
}

void Board::awaitRing(Bell bell, Nanos timeout) const {
  makeSystemCall();
  if (virtualBoard()[bell.index].bell == bell.value) {
    VirtualThreads::get().sleep(&virtualBoard()[bell.index], timeout);
  }
}

void Board::Visit::read(Entries& entries) const {
  makeSystemCall();
  entries.resize(virtualBoard().size());
  std::ranges::copy(virtualBoard(), entries.begin());
}

void Board::Visit::write(BoardEntry own) const {
  makeSystemCall();
  own.bell = virtualBoard()[*board_.index_].bell;
  virtualBoard()[*board_.index_] = own;
}

void Board::Visit::erase() const {
  write({});
}

void Board::Visit::ring(size_t index) const {
  makeSystemCall();
  ++virtualBoard()[index].bell;
  VirtualThreads::get().wake(&virtualBoard()[index]);
}

}  // namespace tranche
