#pragma once

namespace kernsmith::python {

/// Before a launch, with the GIL: sees to it that Ctrl-C stops the main thread's launches on `cpu` and `ref`. Python's
/// own handler only sets a flag, which nothing would look at until the launch has ended.
void watch_for_ctrl_c();

}  // namespace kernsmith::python
