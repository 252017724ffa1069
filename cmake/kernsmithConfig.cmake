include(${CMAKE_CURRENT_LIST_DIR}/kernsmithTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AddKernels.cmake)
