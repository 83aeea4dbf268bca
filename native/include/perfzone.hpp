/* perfzone for C++11 and later. This is a thin layer over perfzone.h, all of which C++ may use too.
 *
 *     void solve(const std::string &method, size_t rows)
 *     {
 *         PZ_FUNCTION_ZONE();               // named "solve"
 *         perfzone::Zone zone(method);      // a name that is made at run time
 *         perfzone::tag("rows", rows);
 *     }
 *
 *     perfzone::Counters counters("ipc");   // needs no recording
 *     counters.start();
 *     solve("direct", 100);
 *     counters.stop();
 *     int64_t instructions = counters["instructions"].value;
 *
 * Nothing here throws, but for std::bad_alloc.
 */
#ifndef PERFZONE_HPP
#define PERFZONE_HPP

#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "perfzone.h"

/* A program may have files built with PERFZONE_DISABLE and without. The classes of each kind have a
 * namespace of their own, so that the linker does not take one's methods for the other's. */
#ifdef PERFZONE_DISABLE
#define PZ_VARIANT_ disabled
#else
#define PZ_VARIANT_ enabled
#endif

#if __cplusplus >= 201703L && __has_cpp_attribute(nodiscard) >= 201907L
#define PZ_MUST_BE_NAMED_ [[nodiscard]]
#else
#define PZ_MUST_BE_NAMED_
#endif

namespace perfzone
{
inline namespace PZ_VARIANT_
{

/* A parameter that takes a C string, a std::string, or a view such as std::string_view. */
class Text
{
  public:
    Text(const char *text) noexcept : text_(text) {}
    Text(const std::string &text) noexcept : text_(text.c_str()) {}

    /* A view need not end in a NUL, so it is copied. A short one takes no allocation. */
    template <class View, class = decltype(std::string(std::declval<const View &>().data(),
                                                       std::declval<const View &>().size()))>
    Text(const View &view)
    {
        size_t size = view.size();
        char *copy = size < sizeof short_copy_ ? short_copy_ : (long_copy_ = new char[size + 1]);
        std::char_traits<char>::copy(copy, view.data(), size);
        copy[size] = '\0';
        text_ = copy;
    }

    Text(const Text &) = delete;
    Text &operator=(const Text &) = delete;
    ~Text() { delete[] long_copy_; }

    const char *c_str() const noexcept { return text_; }

  private:
    const char *text_;
    char *long_copy_ = nullptr;
    char short_copy_[256];
};

/* One call, from here to the end of the object's life. Its name is looked up each time, which
 * PZ_ZONE and PZ_FUNCTION_ZONE save. */
class Zone
{
  public:
    PZ_MUST_BE_NAMED_ explicit Zone(const Text &name, const char *file = __builtin_FILE(),
                                    int line = __builtin_LINE()) noexcept
        : call_(pz_begin_at(name.c_str(), file, static_cast<uint32_t>(line)))
    {
    }

    Zone(Zone &&other) noexcept : call_(other.call_) { other.call_ = pz_call(); }
    Zone &operator=(Zone &&) = delete;
    ~Zone() { end(); }

    /* Ends the call early. Doing so again does nothing. */
    void end() noexcept
    {
        pz_end(call_);
        call_ = pz_call();
    }

  private:
    pz_call call_;
};

/* Tags the thread's innermost open call with a text, a number, an enum or a bool. */
inline void tag(const Text &key, const Text &value) noexcept
{
    pz_tag_text(key.c_str(), value.c_str());
}

template <class Number, class = typename std::enable_if<std::is_arithmetic<Number>::value ||
                                                        std::is_enum<Number>::value>::type>
void tag(const Text &key, Number value) noexcept
{
    if (std::is_same<Number, bool>::value)
        pz_tag_bool(key.c_str(), static_cast<int64_t>(value) != 0);
    else if (std::is_floating_point<Number>::value)
        pz_tag_float(key.c_str(), static_cast<double>(value));
    else if (std::is_unsigned<Number>::value)
        pz_tag_uint(key.c_str(), static_cast<uint64_t>(value));
    else
        pz_tag_int(key.c_str(), static_cast<int64_t>(value));
}

/* The arguments of pz_counter_group_create, but for the events. */
struct CounterOptions {
    std::string validation;
    int pid = 0;
    int cpu = -1;
    pz_counter_scope scope = PZ_DEFAULT_SCOPE;
};

/* Owns a pz_counter_group. perfzone/counters.h says what each method does. One that has failed, or
 * has been moved from, can still be used: all its counts are missing. */
class Counters
{
  public:
    Counters() : Counters("") {}

    explicit Counters(const Text &events, const CounterOptions &options = CounterOptions()) noexcept
        : group_(pz_counter_group_create(events.c_str(), options.validation.c_str(), options.pid,
                                         options.cpu, options.scope))
    {
    }

    int error() const noexcept { return pz_counter_group_error(get()); }
    const char *problem() const noexcept { return pz_counter_group_problem(get()); }

    void start() noexcept { pz_counter_group_start(get()); }
    void stop() noexcept { pz_counter_group_stop(get()); }
    void update() noexcept { pz_counter_group_update(get()); }

    template <class Function>
    void repeat(Function &&function, size_t repeats = 30, pz_aggregate aggregate = PZ_MINIMUM)
    {
        auto run = [&function] { function(); };
        pz_counter_group_repeat(get(), call<decltype(run)>, &run, repeats, aggregate);
    }

    size_t size() const noexcept { return pz_counter_group_size(get()); }
    int64_t elapsed_ns() const noexcept { return pz_counter_group_elapsed_ns(get()); }

    pz_counted operator[](size_t index) const noexcept
    {
        return pz_counter_group_read(get(), index);
    }

    pz_counted operator[](const Text &label) const noexcept
    {
        return pz_counter_group_find(get(), label.c_str());
    }

    pz_event_info describe(size_t index) const noexcept
    {
        return pz_counter_group_describe(get(), index);
    }

    pz_counter_group *get() const noexcept { return group_.get(); }

  private:
    struct Close {
        void operator()(pz_counter_group *group) const noexcept { pz_counter_group_close(group); }
    };

    template <class Function> static void call(void *function)
    {
        (*static_cast<Function *>(function))();
    }

    std::unique_ptr<pz_counter_group, Close> group_;
};

} // namespace PZ_VARIANT_
} // namespace perfzone

#endif
