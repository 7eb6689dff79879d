// Shows AddressSanitizer where the usable part of an over-sized allocation begins and ends.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tinyml {

inline void fence([[maybe_unused]] void* allocation, [[maybe_unused]] std::size_t allocated,
                  [[maybe_unused]] void* usable, [[maybe_unused]] std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    ASAN_POISON_MEMORY_REGION(allocation, allocated);
    ASAN_UNPOISON_MEMORY_REGION(usable, bytes);
#endif
}

}  // namespace tinyml
