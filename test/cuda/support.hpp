#pragma once

#include <cstdlib>
#include <string>

#include "stand_in/control.hpp"
#include "support/catch.hpp"

/// Sets an environment variable while it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value) : name_(name) { setenv(name, value.c_str(), 1); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { unsetenv(name_); }

 private:
  const char* name_;
};

/// A fixture: the test must give back all that it takes from the driver, and break none of its rules.
struct Tidy {
  Tidy() { stand_in_take_violations(); }
  Tidy(const Tidy&) = delete;
  Tidy& operator=(const Tidy&) = delete;
  ~Tidy() {
    CHECK(stand_in_live_objects() == live_before);
    CHECK(stand_in_take_violations() == 0);
  }

  int live_before = stand_in_live_objects();
};
