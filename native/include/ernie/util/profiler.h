/* The interface of ernie's frame profiler, over perfzone.h. It needs C++20, as the original does.
 *
 * The first call that needs a recording starts one in memory, unless one is running. The two
 * switches are this header's own, and start off. docs/reference/migrating.md lists what differs.
 */

/* A program's own header of this name comes first, wherever it is on the include path. */
#if __has_include_next(<ernie/util/profiler.h>)
#pragma GCC system_header /* Otherwise -Wpedantic warns of the next line. */
#include_next <ernie/util/profiler.h>
#elif !defined(PERFZONE_ERNIE_PROFILER_H)
#define PERFZONE_ERNIE_PROFILER_H

#if __cplusplus <= 201703L
#error "ernie's interface needs C++20; add -std=c++20"
#endif

#include <perfzone.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/* A program's shared libraries must all see the same switches, even with -fvisibility=hidden. */
#pragma GCC visibility push(default)

namespace ernie::profiler
{

struct Zone {
    const char *name = "";
    std::uint64_t start = 0; /* Times are nanoseconds, on the clock of Now(). */
    std::uint64_t end = 0;
    std::uint32_t thread = 0;
    std::uint32_t depth = 0;
};

struct Frame {
    std::uint64_t index = 0;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::vector<Zone> cpu;
    std::vector<Zone> gpu;
};

/* So many of the newest frames may still be waiting for their GPU zones. */
inline constexpr std::size_t kFramesInFlight = 2;

struct ReportNode {
    std::string name;
    double ms = 0;
    double calls = 0;
    double percent = 0;
    std::vector<ReportNode> children;
};

struct Report {
    std::vector<ReportNode> gpu;
    std::vector<ReportNode> cpu; /* a node for each thread */
    double gpuMs = 0;
    double cpuMs = 0;
    std::size_t gpuFrames = 0;
    std::size_t cpuFrames = 0;
};

struct ReportFilter {
    std::uint32_t depth = 8;
    double minMs = 0;
    bool byTime = false;
};

struct ReportRow {
    const ReportNode *node = nullptr;
    std::uint32_t depth = 0;
    bool parent = false;
};

namespace detail
{

inline std::atomic<bool> cpu_enabled{false}, gpu_enabled{false};

struct Free {
    void operator()(void *memory) const { std::free(memory); }
};

template <class T> using Owned = std::unique_ptr<T, Free>;

/* Takes a result of perfzone.h's. If it is null and nothing can be thrown, it is taken as empty. */
template <class T> Owned<T> own(T *result)
{
#if defined(__cpp_exceptions) && !defined(PERFZONE_DISABLE)
    if (!result)
        throw std::bad_alloc();
#endif
    return Owned<T>(result);
}

inline std::string string_of(char *result)
{
    Owned<char> text = own(result);
    return text ? text.get() : "";
}

/* Has the calling thread join a recording, under the name that ernie would give it. */
inline void join()
{
    [[maybe_unused]] static const int started = pz_start_recording(nullptr, nullptr);
    thread_local bool has_joined = false;
    if (has_joined)
        return;
    has_joined = true;
    std::int64_t index = pz_thread_index();
    if (index >= 0)
        pz_set_thread_name(("Thread " + std::to_string(index)).c_str());
}

/* Frames and names as a pz_frame_list, which borrows their texts. */
class List
{
  public:
    List(std::span<const Frame> frames, const std::vector<std::string> &thread_names)
    {
        std::size_t count = 0;
        for (const Frame &frame : frames)
            count += frame.cpu.size() + frame.gpu.size();
        zones_.reserve(count); /* The frames point into it, so it must not move. */
        for (const Frame &frame : frames) {
            pz_raw_frame &raw = frames_.emplace_back();
            raw.index = static_cast<std::int64_t>(frame.index);
            raw.start_ns = frame.start;
            raw.end_ns = frame.end;
            add_side(raw, PZ_CPU_ZONES, frame.cpu);
            add_side(raw, PZ_GPU_ZONES, frame.gpu);
        }
        for (const std::string &name : thread_names)
            names_.push_back(name.c_str());
        list_.count = frames_.size();
        list_.frames = frames_.data();
        list_.thread_count = names_.size();
        list_.thread_names = names_.data();
    }

    const pz_frame_list *get() const { return &list_; }

  private:
    void add_side(pz_raw_frame &raw, pz_side side, const std::vector<Zone> &zones)
    {
        raw.zones[side] = zones_.data() + zones_.size();
        raw.zone_count[side] = zones.size();
        for (const Zone &zone : zones)
            zones_.push_back(
                {zone.name, zone.start, zone.end, zone.depth, zone.thread, nullptr, 0});
    }

    std::vector<pz_frame_zone> zones_;
    std::vector<pz_raw_frame> frames_;
    std::vector<const char *> names_;
    pz_frame_list list_{};
};

/* Nodes as a pz_frame_tree, which borrows their names. */
class Tree
{
  public:
    Tree(const std::vector<ReportNode> &nodes, double ms, std::size_t frames)
    {
        add(nodes, 0);
        tree_.frames = frames;
        tree_.ms = ms;
        tree_.row_count = rows_.size();
        tree_.rows = rows_.data();
    }

    const pz_frame_tree *get() const { return &tree_; }
    const ReportNode *node_of(const pz_row &row) const { return nodes_[row.index]; }

    Owned<pz_frame_tree> filtered(const ReportFilter &filter) const
    {
        int depth = static_cast<int>(std::min<std::uint32_t>(filter.depth, INT_MAX));
        pz_row_order order = filter.byTime ? PZ_BY_TIME : PZ_AS_FIRST_SEEN;
        return own(pz_filter_rows(&tree_, depth, filter.minMs, order));
    }

  private:
    void add(const std::vector<ReportNode> &nodes, int depth)
    {
        for (const ReportNode &node : nodes) {
            pz_row &row = rows_.emplace_back();
            row.name = node.name.c_str();
            row.depth = depth;
            row.ms = node.ms;
            row.calls = node.calls;
            row.percent = node.percent;
            row.index = static_cast<std::uint32_t>(nodes_.size());
            nodes_.push_back(&node);
            add(node.children, depth + 1);
        }
    }

    std::vector<pz_row> rows_;
    std::vector<const ReportNode *> nodes_;
    pz_frame_tree tree_{};
};

/* Fills in one side of a report. With no frames, its figures stay 0. */
inline void average(pz_side side, const List &list, std::vector<ReportNode> &roots, double &ms,
                    std::size_t &frames)
{
    Owned<pz_frame_tree> whole = own(pz_average_frames(side, list.get()));
    Owned<pz_frame_tree> tree = own(pz_filter_rows(whole.get(), INT_MAX, 0, PZ_AS_FIRST_SEEN));
    if (!tree || !tree->frames)
        return;
    ms = tree->ms;
    frames = tree->frames;
    std::vector<std::vector<ReportNode> *> siblings_at_depth = {&roots};
    for (const pz_row &row : std::span(tree->rows, tree->row_count)) {
        siblings_at_depth.resize(static_cast<std::size_t>(row.depth) + 1);
        std::vector<ReportNode> &siblings = *siblings_at_depth.back();
        siblings.push_back({row.name, row.ms, row.calls, row.percent, {}});
        siblings_at_depth.push_back(&siblings.back().children);
    }
}

inline std::vector<Zone> zones_of(const pz_raw_frame &raw, pz_side side)
{
    std::vector<Zone> zones;
    zones.reserve(raw.zone_count[side]);
    for (const pz_frame_zone &zone : std::span(raw.zones[side], raw.zone_count[side]))
        zones.push_back({zone.name, zone.start_ns, zone.end_ns, zone.thread, zone.depth});
    return zones;
}

} // namespace detail

inline void SetCpuEnabled(bool enabled) { detail::cpu_enabled.store(enabled); }
inline void SetGpuEnabled(bool enabled) { detail::gpu_enabled.store(enabled); }
inline bool CpuEnabled() { return detail::cpu_enabled.load(std::memory_order_relaxed); }
inline bool GpuEnabled() { return detail::gpu_enabled.load(std::memory_order_relaxed); }
inline bool Enabled() { return CpuEnabled() || GpuEnabled(); }

inline void SetEnabled(bool enabled)
{
    SetCpuEnabled(enabled);
    SetGpuEnabled(enabled);
}

/* This is the clock of pz_now_ns, but it also runs under PERFZONE_DISABLE. */
inline std::uint64_t Now()
{
    std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
    return static_cast<std::uint64_t>(now.count());
}

inline void BeginFrame()
{
    detail::join();
    pz_frame();
}

inline std::uint64_t CurrentFrame()
{
    return static_cast<std::uint64_t>(std::max<std::int64_t>(pz_frame_index(), 0));
}

inline std::vector<Frame> Frames()
{
    std::vector<Frame> frames;
    if (detail::Owned<pz_frame_list> list = detail::own(pz_list_frames(0))) {
        for (const pz_raw_frame &raw : std::span(list->frames, list->count))
            frames.push_back({static_cast<std::uint64_t>(raw.index), raw.start_ns, raw.end_ns,
                              detail::zones_of(raw, PZ_CPU_ZONES),
                              detail::zones_of(raw, PZ_GPU_ZONES)});
    }
    return frames;
}

inline void SetHistory(std::size_t frames)
{
    pz_set_frame_history(std::clamp<std::size_t>(frames, 1, 1000000));
}

inline std::size_t History() { return pz_frame_history(); }
inline void Clear() { pz_clear_frame_history(); }

inline std::uint32_t ThreadIndex()
{
    detail::join();
    return static_cast<std::uint32_t>(std::max<std::int64_t>(pz_thread_index(), 0));
}

inline void SetThreadName(std::string name)
{
    detail::join();
    pz_set_thread_name(name.c_str());
}

inline std::vector<std::string> ThreadNames()
{
    std::vector<std::string> names;
    detail::Owned<char *> listed = detail::own(pz_thread_names());
    for (char **name = listed.get(); name && *name; name++)
        names.emplace_back(*name);
    return names;
}

/* perfzone copies every name, so this is needed only for a Zone that the program keeps. */
inline const char *Intern(std::string_view name)
{
    static std::mutex mutex;
    static std::set<std::string> &names = *new std::set<std::string>; /* It outlives main(). */
    std::scoped_lock lock(mutex);
    return names.emplace(name).first->c_str();
}

/* The times should be those of Now(). If they are nowhere near it, they are taken as a device's,
 * and the zone is placed between the start of its frame and now. */
inline void AddGpuZone(std::uint64_t frame, const Zone &zone)
{
    constexpr std::uint64_t near_ns = 10'000'000'000;
    detail::join();
    std::uint64_t now = Now();
    bool is_near = std::max(now, zone.start) - std::min(now, zone.start) < near_ns;
    pz_add_gpu_zone(zone.name, zone.start, zone.end, static_cast<std::int64_t>(frame),
                    static_cast<int>(zone.depth), nullptr,
                    is_near ? PZ_CPU_CLOCK : PZ_DEVICE_CLOCK);
}

class ScopedZone
{
  public:
    explicit ScopedZone(const char *name, const char *file = __builtin_FILE(),
                        std::uint32_t line = __builtin_LINE())
        : is_open_(CpuEnabled())
    {
        if (is_open_) {
            detail::join();
            call_ = pz_begin_at(name, file, line);
        }
    }

    ~ScopedZone()
    {
        if (is_open_)
            pz_end(call_);
    }

    ScopedZone(const ScopedZone &) = delete;
    ScopedZone &operator=(const ScopedZone &) = delete;

  private:
    bool is_open_;
    pz_call call_{};
};

inline Report Summarize(std::span<const Frame> frames, const std::vector<std::string> &threadNames)
{
    detail::List list(frames, threadNames);
    Report report;
    detail::average(PZ_CPU_ZONES, list, report.cpu, report.cpuMs, report.cpuFrames);
    detail::average(PZ_GPU_ZONES, list, report.gpu, report.gpuMs, report.gpuFrames);
    return report;
}

inline std::vector<ReportRow> Rows(const std::vector<ReportNode> &nodes, const ReportFilter &filter)
{
    detail::Tree tree(nodes, 0, 0);
    std::vector<ReportRow> rows;
    if (detail::Owned<pz_frame_tree> shown = tree.filtered(filter)) {
        for (const pz_row &row : std::span(shown->rows, shown->row_count))
            rows.push_back(
                {tree.node_of(row), static_cast<std::uint32_t>(row.depth), row.is_parent});
    }
    return rows;
}

inline std::string ReportText(const Report &report, const ReportFilter &filter)
{
    auto cpu = detail::Tree(report.cpu, report.cpuMs, report.cpuFrames).filtered(filter);
    auto gpu = detail::Tree(report.gpu, report.gpuMs, report.gpuFrames).filtered(filter);
    return detail::string_of(pz_frames_text(cpu.get(), gpu.get()));
}

inline std::string ReportJson(const Report &report)
{
    detail::Tree cpu(report.cpu, report.cpuMs, report.cpuFrames);
    detail::Tree gpu(report.gpu, report.gpuMs, report.gpuFrames);
    return detail::string_of(pz_frames_json(cpu.get(), gpu.get()));
}

inline std::string TraceJson(std::span<const Frame> frames,
                             const std::vector<std::string> &threadNames)
{
    detail::List list(frames, threadNames);
    return detail::string_of(pz_frames_trace(list.get()));
}

} // namespace ernie::profiler

#pragma GCC visibility pop

#define ERNIE_PROFILE_CONCAT_(a, b) a##b
#define ERNIE_PROFILE_CONCAT(a, b) ERNIE_PROFILE_CONCAT_(a, b)
#define ERNIE_OWN_ZONE(name)                                                                       \
    const ::ernie::profiler::ScopedZone ERNIE_PROFILE_CONCAT(ernieZone, __LINE__)(name)
#define ERNIE_ZONE(name) ERNIE_OWN_ZONE(name)

/* In ernie these reach only Tracy. */
#define ERNIE_ZONE_TEXT(text)
#define ERNIE_PLOT(name, value)
#define ERNIE_FRAME_MARK(name)

#endif
