/* llvm-exegesis' PerfEvent and CounterGroup, over perfzone::Counters. docs/reference/migrating.md
 * has the differences.
 *
 * It uses LLVM's own StringRef, SmallVector and Expected if their headers are on the include path,
 * and the program then links LLVMSupport as before. Define PERFZONE_WITHOUT_LLVM to prevent that.
 */

/* A program's own header of this name comes first, wherever it is on the include path. */
#if __has_include_next(<PerfHelper.h>)
#pragma GCC system_header /* Otherwise -Wpedantic warns of the next line. */
#include_next <PerfHelper.h>
#elif !defined(PERFZONE_PERF_HELPER_H)
#define PERFZONE_PERF_HELPER_H

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "perfzone.hpp"

/* llvm-exegesis' other files get HAVE_LIBPFM from here. Without it they still compile, but their
 * snippets neither reset nor stop the counters. Only LLVM's own build has this header. */
#if __has_include(<llvm/Config/config.h>) && !defined(PERFZONE_WITHOUT_LLVM)
#include <llvm/Config/config.h>
#endif

#if __has_include(<llvm/Support/Error.h>) && !defined(PERFZONE_WITHOUT_LLVM)
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>
#define PZ_LLVM_ERROR_(message) make_error<StringError>(message, inconvertibleErrorCode())
#else
#include "perfzone/llvm_types.hpp"
#define PZ_LLVM_ERROR_(message) Error(message)
#endif

namespace llvm
{
namespace exegesis
{
namespace pfm
{

/* There is nothing to set up. False means that there was no error. */
inline bool pfmInitialize() { return false; }
inline void pfmTerminate() {}

/* Before C++17, only a template's static member can be defined in a header. */
template <class = void> struct DummyEventName {
    static const char *const DummyEventString;
};
template <class Unused>
const char *const DummyEventName<Unused>::DummyEventString = "not-really-an-event";

/* One event, by libpfm4's name or any other that perfzone knows. */
class PerfEvent : public DummyEventName<>
{
  public:
    explicit PerfEvent(StringRef Spelling) : EventString(Spelling.str()), Alone("0=" + EventString)
    {
    }

    StringRef name() const { return EventString; }

    /* Whether this CPU has an event of that name. Counting it may still be refused. */
    bool valid() const
    {
        pz_event_info Info = Alone.describe(0);
        return Alone.size() == 1 && (Info.attr || !Info.problem);
    }

    const perf_event_attr *attribute() const { return valid() ? Alone.describe(0).attr : nullptr; }
    StringRef getPfmEventString() const { return valid() ? Alone.describe(0).name : ""; }

  private:
    std::string EventString;
    perfzone::Counters Alone;
};

/* An event and its validation events, in one kernel group. As in the original, it counts from its
 * construction, and follows one thread: the one that constructs it, or that with `ProcessID`. */
class CounterGroup
{
  public:
    explicit CounterGroup(PerfEvent &&Event, std::vector<PerfEvent> &&ValidationEvents,
                          pid_t ProcessID = 0)
        : Names(namesOf(Event, ValidationEvents)), Group(open(Names, ProcessID))
    {
        CounterGroup::start();
    }

    CounterGroup(CounterGroup &&) = default;
    virtual ~CounterGroup() = default;

    /* Counts from zero, also after a stop. */
    virtual void start()
    {
        Group.start();
        Descriptor = pz_counter_group_share(Group.get());
    }

    void stop() { Group.stop(); }

    virtual Expected<SmallVector<int64_t, 4>> readOrError(StringRef = StringRef()) const
    {
        return read<SmallVector<int64_t, 4>>(0, 1);
    }

    virtual Expected<SmallVector<int64_t>> readValidationCountersOrError() const
    {
        return read<SmallVector<int64_t>>(1, Names.size());
    }

    virtual int numValues() const { return 1; }

    /* Another process may reset and disable the group through this. It is -1 if the events are not
     * one kernel group, as when some are the hardware's and some the kernel's. */
    int getFileDescriptor() const
    {
        LacksDescriptor = Descriptor < 0;
        return Descriptor;
    }

  private:
    static std::vector<std::string> namesOf(const PerfEvent &Event,
                                            const std::vector<PerfEvent> &ValidationEvents)
    {
        std::vector<std::string> All = {Event.name().str()};
        for (const PerfEvent &Each : ValidationEvents)
            All.push_back(Each.name().str());
        return All;
    }

    /* Each event is labelled with its index, as one may be named twice. */
    static perfzone::Counters open(const std::vector<std::string> &All, pid_t ProcessID)
    {
        perfzone::CounterOptions Options;
        for (size_t At = 1; At < All.size(); At++)
            Options.validation += std::to_string(At) + "=" + All[At] + ",";
        Options.pid = ProcessID ? ProcessID : static_cast<pid_t>(syscall(SYS_gettid));
        Options.scope = PZ_THREAD_SCOPE;
        return perfzone::Counters("0=" + All[0], Options);
    }

    /* Why that count cannot be given, or else "". There is no way to mark an estimate as one. */
    std::string whyNotExact(size_t At, const pz_counted &Count) const
    {
        if (Count.problem)
            return Count.problem;
        if (Group.size() != Names.size())
            return "a PerfEvent is one event, not a list";
        if (Count.coverage < 1)
            return "it had a counter for only part of the time; stop other profilers";
        if (LacksDescriptor && Names[At] != PerfEvent::DummyEventString)
            return "the events are not one kernel group, so no descriptor could start and stop "
                   "them";
        return "";
    }

    template <class Values> Expected<Values> read(size_t First, size_t End) const
    {
        Group.update();
        Values Counts;
        for (size_t At = First; At < End; At++) {
            pz_counted Count = Group[At];
            std::string Problem = whyNotExact(At, Count);
            if (!Problem.empty())
                return PZ_LLVM_ERROR_("cannot count " + Names[At] + ": " + Problem);
            Counts.push_back(Count.value);
        }
        return Expected<Values>(std::move(Counts));
    }

    std::vector<std::string> Names; /* the event's, and then the validation events' */
    mutable perfzone::Counters Group;
    int Descriptor = -1;
    mutable bool LacksDescriptor = false; /* It was asked for one, and had none. */
};

} // namespace pfm
} // namespace exegesis
} // namespace llvm

#endif
