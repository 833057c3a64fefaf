#include "bundle.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <fstream>

#include "error.hpp"

namespace tubelet::host {
namespace {

namespace fs = std::filesystem;

constexpr char MANIFEST[] = "manifest.json";
constexpr char DETECTOR_WEIGHTS[] = "detector.safetensors";

fs::path locate(const char* name) {
    std::error_code error;
    const fs::path folder = fs::canonical(name, error);
    if (error || !fs::is_regular_file(folder / MANIFEST, error)) {
        fail(TUBELET_ERROR_BUNDLE, name, ": not a bundle (no ", MANIFEST,
             "); write one with `tubelet export`");
    }
    return folder;
}

std::string sha256(const fs::path& path) {
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    bool hashed = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr);
    std::ifstream file(path, std::ios::binary);
    std::vector<char> block(1 << 16);
    while (hashed && file.read(block.data(), static_cast<std::streamsize>(block.size())).gcount()) {
        hashed = EVP_DigestUpdate(context.get(), block.data(), static_cast<size_t>(file.gcount()));
    }
    unsigned char digest[32];
    if (!hashed || !EVP_DigestFinal_ex(context.get(), digest, nullptr)) {
        fail(TUBELET_ERROR_RUNTIME, "OpenSSL cannot compute a SHA-256; check its configuration");
    }
    if (!file.eof()) fail(TUBELET_ERROR_BUNDLE, path.string(), ": cannot be read; ", MEND);
    std::string hex;
    for (const unsigned char byte : digest)
        hex += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    return hex;
}

}  // namespace

Bundle::Bundle(const char* utf8_folder)
    : folder(locate(utf8_folder)), manifest(Manifest::read(folder / MANIFEST)) {
    for (const auto& entry : manifest.checksums) {
        if (entry.first != DETECTOR_WEIGHTS) check(entry.first);
    }
}

bool Bundle::holds(const std::string& precision) const {
    return std::any_of(manifest.stages.begin(), manifest.stages.end(),
                       [&](const auto& stage) { return stage.second.graphs.count(precision); });
}

fs::path Bundle::graph(const StageSpec& stage, const std::string& precision) const {
    if (stage.uses_detector) {
        if (!manifest.checksums.count(DETECTOR_WEIGHTS)) {
            fail(TUBELET_ERROR_BUNDLE, folder.string(), ": holds no ", DETECTOR_WEIGHTS,
                 "; write a bundle that does with `tubelet export`, or give your own detections");
        }
        check(DETECTOR_WEIGHTS);
    }
    return folder / stage.graphs.at(stage.graphs.count(precision) ? precision : "fp32");
}

void Bundle::check(const std::string& name) const {
    const fs::path path = folder / name;
    std::error_code error;
    if (!fs::is_regular_file(path, error)) {
        fail(TUBELET_ERROR_BUNDLE, path.string(), ": missing from the bundle; ", MEND);
    }
    if (fs::canonical(path, error).parent_path() != folder) {
        fail(TUBELET_ERROR_BUNDLE, path.string(),
             ": a link that leaves the bundle's folder; copy the file in");
    }
    if (sha256(path) != manifest.checksums.at(name)) {
        fail(TUBELET_ERROR_BUNDLE, path.string(), ": damaged (its checksum is not the manifest's); ", MEND);
    }
}

}  // namespace tubelet::host
