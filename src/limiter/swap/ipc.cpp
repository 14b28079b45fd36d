#include "limiter/swap/ipc.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <bit>
#include <cstring>

#include "base/file.h"
#include "base/random.h"
#include "limiter/loader/threads.h"
#include "limiter/log.h"

namespace tranche {
namespace {

constexpr uint64_t kTicketStamp = 0x3130'4350'4943'5254;  // "TRCIPC01"

/// The contents of our handles. It is also the request to the socket, which answers with one
/// message for each piece: its size, and a descriptor for it.
struct Ticket {
  uint64_t stamp;
  uint64_t server;
  uint64_t secret;
  CUdeviceptr start;
  uint64_t bytes;
  std::array<uint64_t, 3> spare;
};

/// The name is abstract, so that it needs no folder and ends with the process.
struct SocketName {
  explicit SocketName(uint64_t server) {
    const auto text = Text<31>::of("tranche.ipc.", Hex{server});
    address.sun_family = AF_UNIX;
    std::ranges::copy(text.view(), &address.sun_path[1]);
    length = offsetof(sockaddr_un, sun_path) + 1 + text.view().size();
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  bool isBoundTo(int descriptor) const {
    sockaddr_un actual{};
    socklen_t size = sizeof actual;
    return getsockname(descriptor, reinterpret_cast<sockaddr*>(&actual), &size) == 0 &&
           size == length && std::memcmp(&actual, &address, length) == 0;
  }

  sockaddr_un address{};
  socklen_t length;
};

struct PieceMessage {
  PieceMessage() {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  PieceMessage(const PieceMessage&) = delete;
  PieceMessage& operator=(const PieceMessage&) = delete;

  uint64_t bytes = 0;
  iovec body{&bytes, sizeof bytes};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

File makeSocket() {
  return File(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
}

void setTimeouts(int connection, std::chrono::seconds timeout) {
  const timeval span{.tv_sec = timeout.count(), .tv_usec = 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection, SOL_SOCKET, option, &span, sizeof span);
  }
}

/// A signal ends any call on a socket that has a timeout.
ssize_t despiteSignals(FunctionRef<ssize_t()> call) {
  ssize_t result = call();
  while (result < 0 && errno == EINTR) {
    result = call();
  }
  return result;
}

bool sendPiece(int connection, uint64_t bytes, const File& descriptor) {
  PieceMessage message;
  message.bytes = bytes;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = descriptor.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  return sendmsg(connection, &message.header, MSG_NOSIGNAL) > 0;
}

File receivePiece(const File& connection, uint64_t& bytes) {
  PieceMessage message;
  const ssize_t size =
      despiteSignals([&] { return recvmsg(connection.get(), &message.header, MSG_CMSG_CLOEXEC); });
  const cmsghdr* rights = size == sizeof bytes ? CMSG_FIRSTHDR(&message.header) : nullptr;
  int number = -1;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  }
  bytes = message.bytes;
  return File(number);
}

File ask(const Ticket& ticket) {
  File connection = makeSocket();
  const int number = connection.get();
  const SocketName name(ticket.server);
  setTimeouts(number, 30s);
  const bool isAsked =
      despiteSignals([&] { return connect(number, name.get(), name.length); }) == 0 &&
      despiteSignals([&] { return send(number, &ticket, sizeof ticket, MSG_NOSIGNAL); }) > 0;
  return isAsked ? std::move(connection) : File();
}

/// Adds what it maps to `done`.
CUresult mapNextPiece(const File& connection, const Ranges::Range& range, uint64_t& done) {
  uint64_t bytes = 0;
  const File descriptor = receivePiece(connection, bytes);
  if (!descriptor || bytes == 0 || bytes > range.mappedBytes() - done) {
    report(Severity::Error,
           "cannot open memory of a job that swaps: its process has freed it, has ended, is "
           "stopped, or is in another network namespace");
    return CUDA_ERROR_INVALID_HANDLE;
  }
  Piece::Handle handle = 0;
  CUresult status = cuda().cuMemImportFromShareableHandle(
      &handle, reinterpret_cast<void*>(intptr_t{descriptor.get()}),
      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  if (status == CUDA_SUCCESS) {
    status = cuda().cuMemMap(range.start + done, bytes, size_t{0}, handle, 0ULL);
    cuda().cuMemRelease(handle);
  }
  done += status == CUDA_SUCCESS ? bytes : 0;
  return status;
}

CUresult mapShared(const Ticket& ticket, Ranges::Range& range) {
  const uint64_t bytes = range.mappedBytes();
  CUresult status =
      cuda().cuMemAddressReserve(&range.start, bytes, size_t{0}, CUdeviceptr{0}, 0ULL);
  if (status != CUDA_SUCCESS) {
    return status;
  }
  const File connection = ask(ticket);
  uint64_t done = 0;
  while (status == CUDA_SUCCESS && done < bytes) {
    status = mapNextPiece(connection, range, done);
  }
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, range.device},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  status = status == CUDA_SUCCESS ? cuda().cuMemSetAccess(range.start, bytes, &access, size_t{1})
                                  : status;
  if (status != CUDA_SUCCESS) {
    if (done != 0) {
      cuda().cuMemUnmap(range.start, done);
    }
    cuda().cuMemAddressFree(range.start, bytes);
  }
  return status;
}

}  // namespace

uint64_t Ipc::listen() {
  const PthreadCreate create = findPthreadCreate();
  const TimedLock lock(starting_, 5s);
  if (server_ != 0) {
    return server_;
  }
  File listener = makeSocket();
  const uint64_t server = freshRandom() | 1U;
  const SocketName name(server);
  if (listener.get() < 0 || bind(listener.get(), name.get(), name.length) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return 0;
  }
  listener_ = listener.get();
  server_ = server;
  if (!startQuietThread(create, *this)) {
    return server_ = 0;
  }
  listener.release();
  return server;
}

void Ipc::answer(int connection) {
  setTimeouts(connection, 2s);
  Ticket ticket{};
  const bool isWhole = recv(connection, &ticket, sizeof ticket, 0) == sizeof ticket;
  const std::optional<Ranges::Range> range = isWhole ? ranges_.find(ticket.start) : std::nullopt;
  if (!range || range->opens != 0 || range->secret == 0 || range->secret != ticket.secret) {
    return;
  }
  for (uint64_t done = 0, bytes = 0; done < range->mappedBytes(); done += bytes) {
    int descriptor = -1;
    bytes = pieces_.exportAt(range->start + done, descriptor);
    if (bytes == 0 || !sendPiece(connection, bytes, File(descriptor))) {
      return;
    }
  }
}

void Ipc::run() {
  // The program may close any descriptor, and open another with its number.
  for (const SocketName name(server_); name.isBoundTo(listener_);) {
    const File connection(accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC));
    connection ? answer(connection.get()) : sleepFor(10ms);
  }
  server_ = 0;
}

std::optional<CUresult> Ipc::getHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const KeepErrno keep;
  const std::optional<Ranges::Range> range =
      handle == nullptr ? std::nullopt : ranges_.share(address);
  if (!range) {
    return std::nullopt;
  }
  const uint64_t server = listen();
  if (server == 0) {
    report(Severity::Error, "cannot share memory of a job that swaps: no socket or thread is left");
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  *handle = std::bit_cast<CUipcMemHandle>(
      Ticket{kTicketStamp, server, range->secret, range->start, range->bytes, {}});
  return CUDA_SUCCESS;
}

std::optional<CUresult> Ipc::open(CUdeviceptr* address, const CUipcMemHandle& handle) {
  const KeepErrno keep;
  const auto ticket = std::bit_cast<Ticket>(handle);
  if (ticket.stamp != kTicketStamp || address == nullptr) {
    return std::nullopt;
  }
  Ranges::Range range{0, ticket.bytes, currentContext(), 0, ticket.secret, 1};
  // The driver does not let a process open its own handle either.
  if (ticket.server == server_ || cuda().cuCtxGetDevice(&range.device) != CUDA_SUCCESS) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (const std::optional<Ranges::Range> opened = ranges_.reopen(ticket.secret, range.context)) {
    *address = opened->start;
    return CUDA_SUCCESS;
  }
  const CUresult status = mapShared(ticket, range);
  if (status == CUDA_SUCCESS) {
    ranges_.addOpened(range);
    *address = range.start;
  }
  return status;
}

}  // namespace tranche
