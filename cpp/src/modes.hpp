// What live mode and clip mode each do with a frame.
#pragma once

#include "stream.hpp"

namespace tubelet::host {

std::unique_ptr<Stream> make_stream(std::shared_ptr<Engine> engine, StreamOptions options);

}  // namespace tubelet::host
