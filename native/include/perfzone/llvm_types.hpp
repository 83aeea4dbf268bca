/* As much of LLVM's StringRef, SmallVector, Error and Expected as the callers of PerfHelper.h need,
 * for a program that has no LLVM. Nothing here insists that an error be checked. */
#ifndef PERFZONE_LLVM_TYPES_HPP
#define PERFZONE_LLVM_TYPES_HPP

#include <cstdio>
#include <cstdlib>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace llvm
{
/* This keeps their symbols apart from those of an LLVM that some library has loaded. */
inline namespace perfzone_stand_ins
{

class StringRef
{
  public:
    StringRef() = default;
    StringRef(const char *text) : data_(text ? text : ""), size_(std::string(data_).size()) {}
    StringRef(const std::string &text) : data_(text.data()), size_(text.size()) {}

    const char *data() const { return data_; }
    size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    std::string str() const { return std::string(data_, size_); }

    friend bool operator==(StringRef one, StringRef other) { return one.str() == other.str(); }
    friend bool operator!=(StringRef one, StringRef other) { return !(one == other); }
    friend std::ostream &operator<<(std::ostream &out, StringRef text) { return out << text.str(); }

  private:
    const char *data_ = "";
    size_t size_ = 0;
};

template <class Item, unsigned = 0> using SmallVector = std::vector<Item>;

/* It is true if there is an error. */
class Error
{
  public:
    explicit Error(std::string message) : message_(std::move(message)) {}
    static Error success() { return Error(""); }
    explicit operator bool() const { return !message_.empty(); }
    const std::string &message() const { return message_; }

  private:
    std::string message_;
};

inline std::string toString(const Error &error) { return error.message(); }
inline void consumeError(const Error &) {}

/* It is true if there is a value. */
template <class Value> class Expected
{
  public:
    Expected(Value value) : value_(std::move(value)), error_(Error::success()) {}
    Expected(Error error) : value_(), error_(std::move(error)) {}

    explicit operator bool() const { return !error_; }
    Error takeError() { return error_; }

    /* As in LLVM, taking the value of an error ends the program. */
    Value &get()
    {
        if (error_) {
            std::fprintf(stderr, "perfzone: an error was ignored: %s\n", error_.message().c_str());
            std::abort();
        }
        return value_;
    }

    Value &operator*() { return get(); }
    Value *operator->() { return &get(); }

  private:
    Value value_;
    Error error_;
};

template <class Value> Value cantFail(Expected<Value> expected) { return std::move(*expected); }

} // namespace perfzone_stand_ins
} // namespace llvm

#endif
