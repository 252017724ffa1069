# Gives one of our own targets the project's language level and warnings.
function(kernsmith_defaults target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # The host computes the value of each operation, so its compiler must not fuse either.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition
    $<$<BOOL:${KERNSMITH_WERROR}>:-Werror>)
endfunction()

# kernsmith_layer(NAME source...) makes the library kernsmith_NAME from the current folder.
#
# Its public headers are under include/. Its other headers are included by their path in the repository, such as
# "ir/typed/function.hpp", through a link that only targets which depend on it can see. So an include that goes
# against the layering does not build.
function(kernsmith_layer name)
  add_library(kernsmith_${name} STATIC ${ARGN})
  kernsmith_defaults(kernsmith_${name})

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(NOT folder MATCHES "^(tools|test)/")
    set_property(GLOBAL APPEND PROPERTY KERNSMITH_LIBRARY_LAYERS kernsmith_${name})
  endif()
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)

  target_include_directories(kernsmith_${name} PUBLIC
    $<BUILD_INTERFACE:${root}> $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endfunction()
