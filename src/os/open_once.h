#pragma once

#include "os/file_system.h"
#include "util/hash.h"

namespace jitstash {

/// Opens a file for reading once for all of this user's processes on the node that give the same
/// `name`, since each open costs a file server a request.
///
/// The first calls `open`, and a thread of it then passes the descriptor to the others through a
/// Unix socket, until nobody has asked for 10 s. A process that gets no answer calls `open` too.
Result<std::shared_ptr<const File>> open_once(FileSystem& file_system, const Digest& name,
                                              const std::string& path,
                                              const std::function<Result<File>()>& open);

} // namespace jitstash
