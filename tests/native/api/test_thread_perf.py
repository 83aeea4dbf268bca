"""Programs that are written against IntelliStream's ThreadPerf, and know nothing of perfzone."""

import os
import warnings
from pathlib import Path

import pytest
from counting_programs import built
from helpers import MS, compiled, needs_perf, run
from machines import WITHOUT_PERF, scripted

import perfzone as pz

MISSING = 2**64 - 1

PROGRAM = r"""
    #include <Utils/ThreadPerf.hpp>
    #include <Utils/ThreadPerfPAPI.hpp>
    #include <thread>

    using namespace INTELLI;

    class Faults : public ThreadPerf {
     public:
      Faults(int cpu) : ThreadPerf(cpu) {}
      void setPerfList() { pairs.push_back(PerfPair(COUNT_SW_PAGE_FAULTS, "faults")); }
      void addBadChannel() { pairs.push_back(PerfPair(33, "beyond")); }
    };

    class OneChannel : public ThreadPerf {
     public:
      explicit OneChannel(int channel) { pairs.push_back(PerfPair(channel, "it")); }
    };

    static void print(ThreadPerf &perf) { cout << perf.resultToConfigMap()->toString(); }

    static void defaults(int cycles) {
      ThreadPerf perf(-1);
      perf.setPerfList();
      perf.setPerfList();
      for (int again = 0; again < 2; again++) {
        perf.start();
        cycles ? work(cycles) : touch(100);
        usleep(2000);
        perf.end();
      }
      print(perf);
      cout << "byId\t" << perf.getResultById(1) << "\tU64\n";
      cout << "byName\t" << perf.getResultByName("instructions") << "\tU64\n";
    }

    static void cpus(int here, int there) {
      Faults perf(here);
      perf.setPerfList();
      perf.setPerfList();
      perf.start();
      move_to(here), touch(1000), move_to(there), touch(2000);
      perf.end();
      cout << perf.getResultByName("faults") << " " << perf.getResultById(1);
    }

    static void threads() {
      Faults perf(-1);
      std::thread([&] { perf.start(), touch(3000); }).join();
      touch(1000);
      perf.end();
      cout << perf.getResultById(0) << endl;
      if (!fork()) {
        perf.start(), touch(2000), perf.end();
        cout << perf.getResultById(0) << endl;
        _exit(0);
      }
      wait(nullptr);
    }

    static void mistakes() {
      Faults perf(-1), nowhere(99999);
      perf.setPerfList();
      perf.addBadChannel();
      perf.end();
      cout << perf.getResultByName("faults") << " ";
      perf.start(), touch(3000), perf.start(), touch(1000), perf.end(), touch(3000), perf.end();
      nowhere.start(), nowhere.end();
      cout << perf.getResultByName("beyond") << " " << perf.getResultByName("fualts") << " "
           << nowhere.getResultById(0) << " " << perf.getResultByName("faults");
    }

    static void channels() {
      for (int each = COUNT_HW_CPU_CYCLES; each <= COUNT_HW_CACHE_BPU_LOADS_MISSES; each++) {
        OneChannel perf(each);
        perf.start(), work(100000), perf.end();
        cout << perf.getResultById(0) / 100000 << " ";
      }
    }

    static void papi() {
      ConfigMapPtr cfg = newConfigMap();
      cfg->fromFile("config.csv");
      ThreadPerfPAPIPtr papi = newThreadPerfPAPI(-1);
      papi->addPapiTag("branches", PAPI_BR_INS);
      ThreadPerfPtr perf = papi;
      perf->initEventsByCfg(cfg);
      perf->start(), work(1000000), perf->end();
      auto results = perf->resultToConfigMap();
      results->edit("throughput", 1.5);
      results->toFile("results.csv");
    }

    int main(int, char **arguments) {
      string name = arguments[1];
      if (name == "defaults") defaults(atoi(arguments[2]));
      if (name == "cpus") cpus(atoi(arguments[2]), atoi(arguments[3]));
      if (name == "threads") threads();
      if (name == "mistakes") mistakes();
      if (name == "channels") channels();
      if (name == "papi") papi();
    }
"""


def run_part(*arguments, launcher=(), env=None):
    return run([*launcher, built(PROGRAM, "-O0"), *arguments], env=env)


def numbers(text):
    return [int(word) for word in text.split()]


def table(text, separator="\t"):
    heading, *rows = (line.split(separator) for line in text.splitlines())
    assert heading == ["key", "value", "type"]
    return {key: int(value) if kind == "U64" else value for key, value, kind in rows}


def about(faults):
    """The program's own code and stack may fault too."""
    return pytest.approx(faults + 450, abs=450)


def test_the_six_defaults_and_the_time_in_microseconds():
    result = run_part("defaults", MS, env=scripted())
    found = table(result.stdout)
    assert not result.stderr
    assert found.pop("perfElapsedTime") >= 2000
    assert found.pop("byId") == found.pop("byName") == found["instructions"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert found.keys() == set(pz.Counters())
    assert found.pop("taskClock") > 0
    del found["cpuClock"]
    per_cycle = {"cpuCycle": 1, "instructions": 2, "cacheRefs": 3, "cacheMiss": 4}
    assert found == pytest.approx({label: n * MS for label, n in per_cycle.items()}, abs=20)


def test_what_cannot_be_counted_is_never_zero_and_is_explained_once():
    result = run_part("defaults", 0, launcher=WITHOUT_PERF)
    found = table(result.stdout)
    assert found["cpuCycle"] == found["byId"] == found["byName"] == MISSING
    assert 0 < found["taskClock"] < MISSING
    (message,) = (line for line in result.stderr.splitlines() if "cpuCycle" in line)
    assert message.startswith("perfzone: ThreadPerf cannot count cpuCycle, instructions, cacheRefs")


def test_an_estimate_is_said_to_be_one():
    result = run_part("defaults", 10 * MS, env=scripted(counters=2))
    assert table(result.stdout)["instructions"] == pytest.approx(20 * MS, rel=0.001)
    assert result.stderr.count("gives an estimate for instructions") == 1


@needs_perf
def test_a_subclass_counts_its_own_channels_on_one_cpu():
    cpus = sorted(os.sched_getaffinity(0))
    result = run_part("cpus", cpus[0], cpus[-1])
    assert numbers(result.stdout) == [about(1000 if len(cpus) > 1 else 3000), MISSING]
    assert "has no event number 1" in result.stderr


@needs_perf
def test_it_counts_the_thread_that_made_it_or_a_forked_child():
    assert numbers(run_part("threads").stdout) == [about(1000), about(2000)]


@needs_perf
def test_each_mistake_is_named_and_spoils_nothing_else():
    result = run_part("mistakes")
    assert numbers(result.stdout) == [MISSING] * 4 + [about(1000)]
    causes = ["before end()", "no event 'channel-33'", "no CPU 99999", "no event called 'fualts'"]
    for cause, message in zip(causes, result.stderr.splitlines(), strict=True):
        assert cause in message


def test_each_hardware_channel_is_the_event_of_its_name():
    """The scripted PMU counts an event's config % 7 + 1 in each cycle."""
    loads, stores, prefetches, misses = 0, 1 << 8, 2 << 8, 1 << 16
    all_loads = [loads, loads | misses]
    accesses = [*all_loads, stores, stores | misses]
    caches = [[*accesses, prefetches], all_loads, accesses, accesses, all_loads, all_loads]
    configs = [*range(7), *(cache | kind for cache, kinds in enumerate(caches) for kind in kinds)]
    found = numbers(run_part("channels", env=scripted()).stdout)
    assert found == [config % 7 + 1 for config in configs]


def test_the_papi_subclass_reads_its_keys_and_its_list():
    keys = ["Instructions", "Cycles", "MemRead", "MemWrite", "X64InstructionStall"]
    rows = [f"perf{key},1,U64\n" for key in [*keys, "UseExternalList"]]
    Path("config.csv").write_text("key,value,type\n" + "".join(rows))
    Path("perfLists").mkdir()
    Path("perfLists/perfList.csv").write_text("raw,r8,String\r\nflops,PAPI_FP_OPS,String\r\n")
    result = run_part("papi", env=scripted(counters=8))
    found = table(Path("results.csv").read_text(), ",")
    assert (found.pop("throughput"), found.pop("flops")) == ("1.500000", MISSING)
    assert "cannot count flops: there is no event 'PAPI_FP_OPS'" in result.stderr
    assert (found.pop("instructionStall") == MISSING) == ("instructionStall" in result.stderr)
    del found["perfElapsedTime"]
    per_cycle = {"instructions": 2, "cpuCycle": 1, "memRead": 1, "memWrite": 5}
    per_cycle |= {"raw": 2, "branches": 5}
    assert found == pytest.approx({label: n * MS for label, n in per_cycle.items()}, abs=20)

    Path("config.csv").write_text("perfUseExternalList,1,U64\nperfListSrc,none.csv,String\n")
    assert "cannot read the list of events none.csv" in run_part("papi", env=scripted()).stderr
    assert table(Path("results.csv").read_text(), ",").keys() == {
        "branches",
        "perfElapsedTime",
        "throughput",
    }


def test_a_programs_own_config_map_is_used_though_ours_is_first_on_the_path():
    Path("own/Utils").mkdir(parents=True)
    Path("own/Utils/ConfigMap.hpp").write_text("""
        #include <iostream>
        #include <memory>
        namespace INTELLI {
        struct ConfigMap {
            void edit(std::string key, int64_t value) { std::cout << key << (value == -1) << " "; }
        };
        typedef std::shared_ptr<ConfigMap> ConfigMapPtr;
        }
    """)
    source = """
        #include <Utils/ThreadPerf.hpp>
        int main() { INTELLI::ThreadPerf perf; perf.start(), perf.end(), perf.resultToConfigMap(); }
    """
    flags = ["-O0", "-Iown", "-DPERFZONE_THREADPERF_RESULT=int64_t", "-DPERFZONE_DISABLE"]
    result = run([compiled(source, *flags, name="program.cpp", link=False)])
    assert result.stdout.endswith("cpuClock1 taskClock1 perfElapsedTime0 ")
    assert not result.stderr
