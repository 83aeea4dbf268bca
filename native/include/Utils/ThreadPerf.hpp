/* IntelliStream's ThreadPerf class, over perfzone::Counters. docs/reference/migrating.md has the
 * differences.
 *
 * Where the original gives 0 for a count that it could not make, this gives
 * ThreadPerf::missingResult, and says why on standard error, once.
 */

/* A program's own header of this name comes first, wherever it is on the include path. */
#if __has_include_next(<Utils/ThreadPerf.hpp>)
#pragma GCC system_header /* Otherwise -Wpedantic warns of the next line. */
#include_next <Utils/ThreadPerf.hpp>
#elif !defined(PERFZONE_UTILS_THREAD_PERF_HPP)
#define PERFZONE_UTILS_THREAD_PERF_HPP

#include <Utils/ConfigMap.hpp>
#include <map>
#include <mutex>
#include <perfzone.hpp>
#include <set>
#include <vector>

/* The original includes all of these, and its programs rely on that. */
#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* The type of the numbers in resultToConfigMap. LibAMM has uint64_t, and CANDY has int64_t. */
#ifndef PERFZONE_THREADPERF_RESULT
#define PERFZONE_THREADPERF_RESULT uint64_t
#endif

/* The channels, in the order of their numbers. Each one's name is also a spelling of its event. */
/* clang-format off */
#define PZ_THREADPERF_CHANNELS_(X)                                                                 \
    X(COUNT_SW_CPU_CLOCK) X(COUNT_SW_TASK_CLOCK)                                                   \
    X(COUNT_SW_CONTEXT_SWITCHES) X(COUNT_SW_CPU_MIGRATIONS)                                        \
    X(COUNT_SW_PAGE_FAULTS) X(COUNT_SW_PAGE_FAULTS_MIN) X(COUNT_SW_PAGE_FAULTS_MAJ)                \
    X(COUNT_HW_CPU_CYCLES) X(COUNT_HW_INSTRUCTIONS)                                                \
    X(COUNT_HW_CACHE_REFERENCES) X(COUNT_HW_CACHE_MISSES)                                          \
    X(COUNT_HW_BRANCH_INSTRUCTIONS) X(COUNT_HW_BRANCH_MISSES) X(COUNT_HW_BUS_CYCLES)               \
    X(COUNT_HW_CACHE_L1D_LOADS) X(COUNT_HW_CACHE_L1D_LOADS_MISSES)                                 \
    X(COUNT_HW_CACHE_L1D_STORES) X(COUNT_HW_CACHE_L1D_STORES_MISSES)                               \
    X(COUNT_HW_CACHE_L1D_PREFETCHES)                                                               \
    X(COUNT_HW_CACHE_L1I_LOADS) X(COUNT_HW_CACHE_L1I_LOADS_MISSES)                                 \
    X(COUNT_HW_CACHE_LL_LOADS) X(COUNT_HW_CACHE_LL_LOADS_MISSES)                                   \
    X(COUNT_HW_CACHE_LL_STORES) X(COUNT_HW_CACHE_LL_STORES_MISSES)                                 \
    X(COUNT_HW_CACHE_DTLB_LOADS) X(COUNT_HW_CACHE_DTLB_LOADS_MISSES)                               \
    X(COUNT_HW_CACHE_DTLB_STORES) X(COUNT_HW_CACHE_DTLB_STORES_MISSES)                             \
    X(COUNT_HW_CACHE_ITLB_LOADS) X(COUNT_HW_CACHE_ITLB_LOADS_MISSES)                               \
    X(COUNT_HW_CACHE_BPU_LOADS) X(COUNT_HW_CACHE_BPU_LOADS_MISSES)
/* clang-format on */
#define PZ_CHANNEL_NUMBER_(channel) channel,
#define PZ_CHANNEL_NAME_(channel) #channel,

namespace INTELLI
{

enum perfTrace { PZ_THREADPERF_CHANNELS_(PZ_CHANNEL_NUMBER_) };

/* Counts the thread that constructs it. */
class ThreadPerf
{
  public:
    /* The result for what was not counted. As an int64_t it is -1. */
    enum : uint64_t { missingResult = UINT64_MAX };

    ThreadPerf() = default;

    /* Counts only what the thread does on that CPU, or with -1 on any. */
    ThreadPerf(int cpu) : cpu_(cpu) {}

    virtual ~ThreadPerf() = default;

    /* A subclass overrides this to fill `pairs` with its own. */
    virtual void setPerfList()
    {
        addPairOnce(PerfPair(COUNT_HW_CPU_CYCLES, "cpuCycle"));
        addPairOnce(PerfPair(COUNT_HW_INSTRUCTIONS, "instructions"));
        addPairOnce(PerfPair(COUNT_HW_CACHE_REFERENCES, "cacheRefs"));
        addPairOnce(PerfPair(COUNT_HW_CACHE_MISSES, "cacheMiss"));
        addPairOnce(PerfPair(COUNT_SW_CPU_CLOCK, "cpuClock"));
        addPairOnce(PerfPair(COUNT_SW_TASK_CLOCK, "taskClock"));
    }

    virtual void initEventsByCfg(ConfigMapPtr) { setPerfList(); }

    virtual void start()
    {
        if (pairs.empty())
            setPerfList();
        dropRepeatedPairs();
        openCounters();
        running_ = true;
        if (counters_)
            counters_->start();
        tstart = monotonicTimeval();
    }

    virtual void end()
    {
        if (!running_)
            return;
        tend = monotonicTimeval();
        if (counters_)
            counters_->stop();
        running_ = false;
        ended_ = true;
        readCounters();
    }

    virtual uint64_t getResultById(size_t index)
    {
        if (index < pairs.size())
            return resultOf(pairs[index]);
        return missingFor("has no event number " + std::to_string(index));
    }

    virtual uint64_t getResultByName(std::string label)
    {
        for (const PerfPair &entry : pairs)
            if (entry.name == label)
                return resultOf(entry);
        return missingFor("has no event called '" + label + "'");
    }

    /* It has every label, and perfElapsedTime in microseconds. */
    virtual ConfigMapPtr resultToConfigMap()
    {
        ConfigMapPtr results = std::make_shared<ConfigMap>();
        for (const PerfPair &entry : pairs)
            results->edit(entry.name, static_cast<PERFZONE_THREADPERF_RESULT>(resultOf(entry)));
        uint64_t elapsed =
            ended_ && !running_ ? timeLastUs(tstart, tend) : missingFor("has no time before end()");
        results->edit("perfElapsedTime", static_cast<PERFZONE_THREADPERF_RESULT>(elapsed));
        return results;
    }

    size_t timeLastUs(struct timeval from, struct timeval to)
    {
        return static_cast<size_t>((to.tv_sec - from.tv_sec) * 1000000 + to.tv_usec - from.tv_usec);
    }

  protected:
    /* An event and its label. The event is a channel, or any one that `perfzone events` lists. */
    class PerfPair
    {
      public:
        PerfPair(int channel, std::string label) : ref(channel), name(std::move(label)) {}

        PerfPair(std::string spelling, std::string label)
            : ref(-1), name(std::move(label)), event(std::move(spelling))
        {
        }

        int ref;
        std::string name;
        uint64_t record = missingResult;
        std::string event; /* in place of `ref`, unless it is empty */
    };

    std::vector<PerfPair> pairs;
    struct timeval tstart = {0, 0}, tend = {0, 0}; /* on the monotonic clock */
    uint64_t latency = 0;                          /* for subclasses */

    /* Adds a pair, unless it is there already. */
    void addPairOnce(const PerfPair &wanted)
    {
        for (const PerfPair &old : pairs)
            if (old.name == wanted.name && eventOf(old) == eventOf(wanted))
                return;
        pairs.push_back(wanted);
    }

    /* Makes the thread that calls this the one that is counted. */
    void countThisThread() { thread_ = callingThreadId(); }

    /* Prints a message, unless any ThreadPerf has printed it before. */
    static void warnOnce(const std::string &message)
    {
        /* These are never destroyed, as a thread may still be counting while the program exits. */
        static auto *lock = new std::mutex;
        static auto *given = new std::set<std::string>;
        std::lock_guard<std::mutex> holding(*lock);
        if (given->insert(message).second)
            fprintf(stderr, "perfzone: ThreadPerf %s\n", message.c_str());
    }

  private:
    static int callingThreadId() { return static_cast<int>(syscall(SYS_gettid)); }

    static struct timeval monotonicTimeval()
    {
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return {time.tv_sec, time.tv_nsec / 1000};
    }

    static uint64_t missingFor(const std::string &reason)
    {
#ifdef PERFZONE_DISABLE
        (void)reason;
#else
        warnOnce(reason + "; it gives 2^64 - 1 for that");
#endif
        return missingResult;
    }

    static std::string eventOf(const PerfPair &entry)
    {
        static const char *const channels[] = {PZ_THREADPERF_CHANNELS_(PZ_CHANNEL_NAME_)};
        if (!entry.event.empty())
            return entry.event;
        if (entry.ref >= 0 && entry.ref <= COUNT_HW_CACHE_BPU_LOADS_MISSES)
            return channels[entry.ref];
        return "channel-" + std::to_string(entry.ref);
    }

    uint64_t resultOf(const PerfPair &entry) const
    {
        return ended_ ? entry.record : missingFor("has no counts before end()");
    }

    /* A subclass's setPerfList may have been called twice. */
    void dropRepeatedPairs()
    {
        std::vector<PerfPair> all;
        all.swap(pairs);
        for (const PerfPair &entry : all)
            addPairOnce(entry);
    }

    /* Returns the events as one list, each labelled with its index. One bad name would spoil the
     * list, so it is left out, and the reason is kept. */
    std::string listEvents()
    {
        std::string list;
        refusals_.clear();
        for (size_t at = 0; at < pairs.size(); at++) {
            std::string item = std::to_string(at) + "=" + eventOf(pairs[at]);
            perfzone::Counters alone(item);
            if (alone.error())
                refusals_[at] = alone.problem();
            else if (alone.size() > 1)
                refusals_[at] = "a label takes one event, not '" + eventOf(pairs[at]) + "'";
            else
                list += item + ",";
        }
        return list;
    }

    /* The counters are kept from one start to the next, unless what they count has changed. */
    void openCounters()
    {
        if (process_ != getpid()) {
            process_ = getpid();
            countThisThread();
        }
        perfzone::CounterOptions options;
        options.pid = thread_ == callingThreadId() ? 0 : thread_;
        options.cpu = cpu_;
        options.scope = PZ_THREAD_SCOPE;
        std::vector<std::string> events;
        for (const PerfPair &entry : pairs)
            events.push_back(eventOf(entry));
        /* A copy of this object shares the counters, until one of the two starts. */
        if (counters_.use_count() == 1 && events == openEvents_ && options.pid == openPid_)
            return;
        std::string list = listEvents();
        counters_.reset(list.empty() ? nullptr : new perfzone::Counters(list, options));
        openEvents_ = events;
        openPid_ = options.pid;
    }

    /* Sets a pair's record, and returns why it is missing, or else "". */
    std::string readPair(size_t at)
    {
        pairs[at].record = missingResult;
        if (at >= openEvents_.size() || openEvents_[at] != eventOf(pairs[at]))
            return "it was added after start()";
        if (refusals_.count(at))
            return refusals_[at];
        pz_counted count = (*counters_)[std::to_string(at)];
        if (count.problem)
            return count.problem;
        if (count.coverage < 1)
            warnOnce("gives an estimate for " + pairs[at].name +
                     ", which had a counter for only part of the time; name fewer events");
        pairs[at].record = static_cast<uint64_t>(count.value);
        return "";
    }

    void readCounters()
    {
        std::map<std::string, std::string> labelsByProblem;
        for (size_t at = 0; at < pairs.size(); at++) {
            std::string problem = readPair(at);
            if (problem.empty())
                continue;
            std::string &labels = labelsByProblem[problem];
            labels += (labels.empty() ? "" : ", ") + pairs[at].name;
        }
        for (const auto &each : labelsByProblem)
            missingFor("cannot count " + each.second + ": " + each.first);
    }

    int cpu_ = -1;
    int process_ = getpid(); /* A forked child counts its own thread. */
    int thread_ = callingThreadId();
    bool running_ = false;
    bool ended_ = false; /* at least once */

    std::shared_ptr<perfzone::Counters> counters_; /* null if there is nothing to count */
    std::vector<std::string> openEvents_;
    int openPid_ = 0;
    std::map<size_t, std::string> refusals_; /* by index in `pairs` */
};

typedef std::shared_ptr<ThreadPerf> ThreadPerfPtr;
#define newThreadPerf std::make_shared<INTELLI::ThreadPerf>

} // namespace INTELLI

#endif
