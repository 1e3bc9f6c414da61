#include "api/core_abi.h"

#include "api/handle.h"

#include <stdexcept>

namespace jitstash::abi {
namespace {

std::string_view view_of(Bytes bytes) { return {bytes.data, bytes.size}; }

template <class Body> Status status_of(const Body& body) {
  thread_local std::string message;
  try {
    body();
    return {};
  } catch (const std::invalid_argument& error) {
    return {Failure::wrong_argument, (message = error.what()).c_str()};
  } catch (const std::exception& error) {
    return {Failure::other, (message = error.what()).c_str()};
  }
}

} // namespace

Status open(Bytes name, Handle** handle) noexcept {
  return status_of([&] { *handle = std::make_unique<Handle>(view_of(name)).release(); });
}

void close(Handle* handle) noexcept { delete handle; }

Status look_up(const Handle* handle, Bytes key, bool locks_key, Lookup** lookup,
               Bytes* value) noexcept {
  return status_of([&] {
    *lookup = std::make_unique<Lookup>(locks_key ? handle->get_or_lock(view_of(key))
                                                 : Lookup{handle->get(view_of(key)), std::nullopt})
                  .release();
    const auto& found = (*lookup)->value;
    *value = found ? Bytes{found->bytes().data(), found->bytes().size()} : Bytes{};
  });
}

void release(Lookup* lookup) noexcept { delete lookup; }

Status contains(const Handle* handle, Bytes key, bool* found) noexcept {
  return status_of([&] { *found = handle->contains(view_of(key)); });
}

const char* memory_directory() noexcept {
  thread_local std::string directory;
  status_of([] { directory = Session::memory_directory(); });
  return directory.c_str();
}

Status put(const Handle* handle, Bytes key, Bytes value, Bytes label, std::int64_t nanoseconds,
           bool was_computed) noexcept {
  return status_of([&] {
    handle->put({view_of(key), view_of(value), view_of(label), {}, Duration(nanoseconds)},
                Reach::tiers, was_computed ? IfTooLarge::decline : IfTooLarge::raise);
  });
}

} // namespace jitstash::abi
