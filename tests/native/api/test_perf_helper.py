"""A program that is written against llvm-exegesis' PerfHelper.h, and knows nothing of perfzone."""

import glob

import pytest
from counting_programs import built
from helpers import MS, needs_perf, run
from machines import scripted

PROGRAM = r"""
    #include "PerfHelper.h"
    #include <csignal>
    #include <linux/perf_event.h>
    #include <sys/ioctl.h>
    #include <thread>

    using namespace llvm;
    using namespace llvm::exegesis;

    static std::unique_ptr<pfm::CounterGroup>
    create(StringRef Name, std::vector<std::string> Others, pid_t ProcessID = 0) {
      pfm::PerfEvent Event(Name);
      std::vector<pfm::PerfEvent> ValidationEvents;
      for (const std::string &Other : Others)
        ValidationEvents.emplace_back(Other);
      return std::make_unique<pfm::CounterGroup>(std::move(Event), std::move(ValidationEvents),
                                                 ProcessID);
    }

    template <class Values> static void print(Expected<Values> Counts) {
      if (!Counts)
        printf("%s|", toString(Counts.takeError()).c_str());
      else
        for (int64_t Count : *Counts)
          printf("%ld|", (long)Count);
    }

    static void print(const pfm::CounterGroup &Counter) {
      print(Counter.readOrError());
      print(Counter.readValidationCountersOrError());
      puts("");
    }

    static void events() {
      for (StringRef Name : {"branch-prediction-misses", "cyles", "ipc", "cycles,cs",
                             "cpu_atom/event=1/", pfm::PerfEvent::DummyEventString}) {
        pfm::PerfEvent Event(Name);
        printf("%d %d %s %d\n", Event.name() == Name, Event.valid(),
               Event.getPfmEventString().str().c_str(),
               Event.attribute() ? (int)Event.attribute()->config : -1);
      }
    }

    static void restarts() {
      auto Counter = create(watch(0), {watch(1), watch(0)});
      poke(4, 0), print(*Counter);
      for (int Times : {7, 2}) {
        poke(50, 0), Counter->start(), poke(Times, 0), poke(1, 1), Counter->stop(), poke(50, 0);
        print(*Counter);
      }
      std::thread([&] { Counter->start(), poke(50, 0); }).join();
      poke(3, 0), Counter->stop(), print(*Counter);
      Counter = create(pfm::PerfEvent::DummyEventString, {watch(1)});
      Counter->start(), poke(5, 1), Counter->stop(), print(*Counter);
    }

    // The counters are reset and disabled through their descriptor, around the child's snippet.
    static void subprocess() {
      pid_t Child = fork();
      if (!Child) {
        for (int Round = 0; Round < 2; Round++) {
          raise(SIGSTOP);
          poke(Round ? 6 : 50, 0), poke(Round ? 2 : 50, 1);
        }
        raise(SIGSTOP);
        poke(50, 0);
        _exit(0);
      }
      auto step = [&] { kill(Child, SIGCONT), waitpid(Child, nullptr, WUNTRACED); };
      waitpid(Child, nullptr, WUNTRACED);
      auto Counter = create(watch(0), {watch(1)}, Child);
      int Descriptor = Counter->getFileDescriptor();
      poke(900, 0), step(), print(*Counter);
      ioctl(Descriptor, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
      step();
      ioctl(Descriptor, PERF_EVENT_IOC_DISABLE, PERF_IOC_FLAG_GROUP);
      step(), print(*Counter);
      print(*create(watch(0), {}, Child));

      Counter = create(watch(0), {watch(1)});
      ioctl(Counter->getFileDescriptor(), PERF_EVENT_IOC_DISABLE, PERF_IOC_FLAG_GROUP);
      Counter->start(), poke(1, 0), poke(8, 1), Counter->stop(), print(*Counter);
    }

    static void hardware(char **Names) {
      std::vector<std::string> Others;
      for (char **Name = Names + 1; *Name; Name++)
        Others.push_back(*Name);
      auto Counter = create(Names[0], Others);
      for (int Taken : {0, 6}) {
        Counter->start(), work(500000), take_counters(Taken), work(500000), Counter->stop();
        print(*Counter);
      }
      Counter->start(), work(1000), Counter->stop(), print(*Counter);
      take_counters(0), Counter->start(), Counter->getFileDescriptor(), print(*Counter);
    }

    int main(int, char **Arguments) {
      std::string Name = Arguments[1];
      if (pfm::pfmInitialize()) return 1;
      if (Name == "events") events();
      if (Name == "restarts") restarts();
      if (Name == "subprocess") subprocess();
      if (Name == "hardware") hardware(Arguments + 2);
      pfm::pfmTerminate();
    }
"""


def lines(*arguments, flags=("-DPERFZONE_WITHOUT_LLVM",), env=None):
    result = run([built(PROGRAM, "-O0", "-std=c++17", *flags), *arguments], env=env)
    assert not result.stderr
    return [line.rstrip("|").split("|") for line in result.stdout.splitlines()]


def test_an_event_has_its_full_name_and_attributes_or_is_invalid():
    assert [line for (line,) in lines("events", env=scripted())] == [
        "1 1 branch-misses 5",
        *["1 0  -1"] * 4,
        "1 1 not-really-an-event -1",
    ]


RESTARTS = [["4", "0", "4"], ["7", "1", "7"], ["2", "1", "2"], ["3", "0", "3"], ["42", "5"]]


@needs_perf
def test_a_group_counts_from_its_construction_and_from_each_start():
    assert lines("restarts") == RESTARTS


@needs_perf
def test_another_process_is_counted_between_ioctls_on_the_descriptor():
    whole, snippet, (gone,), restarted = lines("subprocess")
    assert (whole, snippet, restarted) == (["50", "50"], ["6", "2"], ["1", "8"])
    assert "there is no process" in gone


def test_a_group_that_lost_the_pmu_is_an_error_and_not_a_low_count():
    exact, (partly, _), (never, _), shared = lines(
        "hardware", "cycles", "instructions-retired", env=scripted()
    )
    assert list(map(int, exact)) == pytest.approx([MS, 2 * MS], abs=20)
    assert partly.startswith("cannot count cycles: it had a counter for only part of the time")
    assert "never given a counter" in never
    assert all(word.isdecimal() for word in shared)


@needs_perf
def test_a_descriptor_that_cannot_govern_all_the_events_makes_an_error():
    first, *_, shared = lines("hardware", "cycles", "page-faults", env=scripted())
    assert all(word.isdecimal() for word in first)
    assert all("no descriptor" in problem for problem in shared)


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (["cycles", "cyles"], "there is no event 'cyles'"),
        (["cycles", "instructions", "r8"], "do not fit in one kernel group"),
        (["cycles,r8"], "one event, not a list"),
    ],
)
def test_a_group_that_cannot_be_made_gives_errors(events, words):
    assert words in lines("hardware", *events, env=scripted(counters=2))[0][0]


@needs_perf
@pytest.mark.extras
def test_it_works_with_llvms_own_types():
    libraries = sorted(glob.glob("/usr/lib/llvm-*/lib/libLLVMSupport.a"))
    if not libraries:
        pytest.skip("it needs llvm-dev")
    root = libraries[-1].removesuffix("/lib/libLLVMSupport.a")
    flags = ("-isystem", f"{root}/include", f"-L{root}/lib", "-lLLVM")
    assert lines("restarts", flags=flags) == RESTARTS
    assert "there is no process" in lines("subprocess", flags=flags)[2][0]
