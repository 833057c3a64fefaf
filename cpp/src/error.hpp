// The exception that becomes a status and a message at the C boundary.
#pragma once

#include <sstream>
#include <stdexcept>

#include "tubelet.h"

namespace tubelet::host {

inline constexpr char MEND[] = "copy the bundle again, or write a new one with `tubelet export`";

struct Error : std::runtime_error {
    Error(tubelet_status code, const std::string& text) : std::runtime_error(text), status(code) {}
    tubelet_status status;
};

template <class... Parts>
std::string message(Parts... parts) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    (text << ... << parts);
    return text.str();
}

template <class... Parts>
[[noreturn]] void fail(tubelet_status status, Parts... parts) {
    throw Error(status, message(parts...));
}

template <class... Parts>
[[noreturn]] void refuse(Parts... parts) {
    fail(TUBELET_ERROR_ARGUMENT, parts...);
}

// For a bundle whose files are sound, but whose tensors are not those that the loop needs.
template <class... Parts>
[[noreturn]] void misfit(Parts... parts) {
    fail(TUBELET_ERROR_BUNDLE, "the bundle does not fit this library (", parts..., "); ", MEND);
}

template <class Map>
const auto& named(const Map& entries, const std::string& name, const char* kind) {
    const auto found = entries.find(name);
    if (found == entries.end()) misfit("it has no ", kind, " '", name, "'");
    return found->second;
}

}  // namespace tubelet::host
