"""Programs that are written against ernie's header, and built with ours."""

import json

import pytest
from helpers import compiled, run, strict_json

import perfzone as pz

FLAGS = "-std=c++20", "-O0", "-Wpedantic", "-Wconversion", "-Wshadow"

GAME = """\
    #include "ernie/util/profiler.h"

    #include <iostream>
    #include <thread>

    namespace profiler = ernie::profiler;

    static void step(std::uint64_t frame)
    {
        ERNIE_ZONE("Update");
        ERNIE_ZONE_TEXT(std::string("unused"));
        ERNIE_PLOT("views", 256);
        for (int body = 0; body < 3; body++) {
            ERNIE_ZONE(profiler::Intern(std::string("Phys") + "ics"));
        }
        if (frame == 4)
            std::thread([] { profiler::ScopedZone zone("Load"); }).join();
        if (frame >= profiler::kFramesInFlight) { // The device's clock has its own epoch.
            std::uint64_t start = 1'000'000'000'000'000'000 + frame * 16'000'000;
            profiler::AddGpuZone(frame - 2, {"Shadows", start, start + 1'000'000, 0, 1});
            profiler::AddGpuZone(frame - 2, {"Scene", start, start + 4'000'000, 0, 0});
        }
        ERNIE_FRAME_MARK("Step");
    }

    int main()
    {
        std::cout << profiler::Enabled() << profiler::CurrentFrame() << profiler::History();
        std::cout << "\\n";
        profiler::SetThreadName("Main");
        profiler::SetHistory(5);
        for (int turn = 0; turn < 6; turn++) {
            profiler::SetEnabled(turn >= 2);
            profiler::BeginFrame();
            step(profiler::CurrentFrame());
        }
        profiler::BeginFrame();

        std::vector<profiler::Frame> frames = profiler::Frames();
        for (const profiler::Frame &frame : frames)
            std::cout << frame.index << ":" << frame.cpu.size() << "," << frame.gpu.size() << " ";
        std::vector<std::string> names = profiler::ThreadNames();
        std::span newest = std::span(frames).subspan(frames.empty() ? 0 : 1);
        profiler::Report report = profiler::Summarize(newest, names);
        std::cout << "\\n";
        for (const profiler::ReportRow &row : profiler::Rows(report.cpu, {.depth = 2}))
            std::cout << row.depth << row.node->name << row.node->calls << (row.parent ? "+" : ";");
        std::cout << "\\n--\\n" << profiler::ReportText(report, {.byTime = true}) << "--\\n"
                  << profiler::ReportJson(report) << "--\\n" << profiler::TraceJson(frames, names);
        profiler::Clear();
        profiler::SetHistory(0);
        return !profiler::Frames().empty() || profiler::History() > 1 || profiler::ThreadIndex() ||
               profiler::Intern("a") != profiler::Intern(std::string("a"));
    }
"""


def test_a_game_gives_known_answers_by_itself_and_in_a_recording():
    program = compiled(GAME, *FLAGS, name="game.cpp")
    for env in ({}, {"PERFZONE_OUTPUT": "rec"}):
        result = run([program], env=env)
        facts, text, report, trace = result.stdout.split("--\n")
        assert result.stderr == ""
        assert facts.splitlines() == [
            "00300",
            "1:0,2 2:4,2 3:4,2 4:5,0 5:4,0 ",
            "0Main1+1Update1+2Physics3;0Thread 11+1Load0.25;",
        ]
        assert text.splitlines()[:5] == [
            f"{'':56} Duration (ms)    Percent",
            f"{'GPU total':56}        4.000 (2 frames)",
            f"{'  Scene':56}        4.000    100.00%",
            f"{'    Shadows':56}        1.000     25.00%",
            "",
        ]
        events = strict_json(trace)["traceEvents"]
        scenes = [(each["pid"], each["dur"]) for each in events if each["name"] == "Scene"]
        assert scenes == [(2, 4000)] * 3
    assert strict_json(report) == pz.load("rec").frames(last=4, brief=True).as_dict()


def test_the_game_needs_no_library_when_perfzone_is_compiled_out():
    flags = *FLAGS, "-DPERFZONE_DISABLE", "-fno-exceptions"
    assert run([compiled(GAME, *flags, name="game.cpp", link=False)]).stdout.startswith("000\n")


# It reads names and frames, and writes the three outputs and then the text for each filter.
REPORTER = """\
    #include <ernie/util/profiler.h>

    #include <iostream>

    using namespace ernie::profiler;

    template <class T> T read() { T value; std::cin >> value; return value; }

    static std::vector<Zone> zones()
    {
        std::vector<Zone> all(read<std::size_t>());
        for (Zone &zone : all) {
            zone.name = Intern(read<std::string>());
            std::cin >> zone.start >> zone.end >> zone.thread >> zone.depth;
        }
        return all;
    }

    int main()
    {
        std::vector<std::string> names(read<std::size_t>());
        for (std::string &name : names)
            std::cin >> name;
        std::vector<Frame> frames(read<std::size_t>());
        for (Frame &frame : frames) {
            std::cin >> frame.index >> frame.start >> frame.end;
            frame.cpu = zones();
            frame.gpu = zones();
        }
        Report report = Summarize(frames, names);
        std::cout << ReportJson(report) << "--\\n" << TraceJson(frames, names);
        for (ReportFilter filter; std::cin >> filter.depth >> filter.minMs >> filter.byTime;)
            std::cout << "--\\n" << ReportText(report, filter);
    }
"""


@pytest.fixture(scope="module")
def outputs_of(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ernie")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        program = directory / compiled(REPORTER, *FLAGS, name="reporter.cpp")

    def outputs(names, frames, filters=()):
        words = [len(names), *names, len(frames)]
        for frame in frames:
            words += frame["index"], frame["start"], frame["end"]
            for zones in (frame["cpu"], frame["gpu"]):
                words.append(len(zones))
                for zone in zones:
                    words += zone["name"], zone["start"], zone["end"]
                    words += zone.get("thread", 0), zone["depth"]
        for each in filters:
            words += each["depth"], each["min_ms"], int(each["by_time"])
        printed = run([program], input=" ".join(map(str, words))).stdout
        report, trace, *texts = printed.split("--\n")
        return strict_json(report), strict_json(trace)["traceEvents"], texts

    return outputs


def zone(name, start_us, end_us, depth):
    return {"name": name, "start": 1000 * start_us, "end": 1000 * end_us, "depth": depth}


def test_the_originals_faults_are_not_repeated(outputs_of):
    """Job began before the first frame, and outlives it. The GPU is on the CPU's clock."""
    first = [zone("A", 12_000, 13_000, 1), zone("B" * 300, 14_000, 16_000, 1)]
    frames = [
        {"index": 5, "start": 10_000_000, "end": 20_000_000, "cpu": first},
        {"index": 6, "start": 20_000_000, "end": 30_000_000, "cpu": [zone("Job", 8000, 28_000, 0)]},
    ]
    frames[0]["gpu"], frames[1]["gpu"] = [zone("Scene", 23_000, 24_000, 0)], []
    filters = [{"depth": 8, "min_ms": 0, "by_time": True}]
    report, events, (text,) = outputs_of(["Main"], frames, filters)
    assert report["cpu"]["ms"] == 10
    assert [line.split() for line in text.splitlines()[6:-1]] == [
        ["Main", "10.000", "100.00%"],
        ["Job", "10.000", "100.00%"],
        ["B" * 300],
        ["1.000", "10.00%"],
        ["A", "0.500", "5.00%"],
    ]
    starts = {event["name"]: event["ts"] for event in events if event["ph"] == "X"}
    assert (starts["Frame 5"], starts["Job"], starts["Scene"]) == (0, -2000, 13_000)
    assert {type(event.get("tid", 0)) for event in events} == {int}


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 9))


@pytest.mark.parametrize("name", ["main", "empty"])
def test_the_outputs_are_the_originals(golden, outputs_of, name):
    (scenario,) = [each for each in golden("frames.json")["scenarios"] if each["name"] == name]
    given, upstream = scenario["input"], scenario["upstream"]
    filters = [case["filter"] for case in upstream["texts"]]
    report, events, texts = outputs_of(given["thread_names"], given["frames"], filters)
    assert rounded(report) == rounded(upstream["report"])
    assert texts == [case["text"] for case in upstream["texts"]]

    def comparable(event):
        tid = "frames" if event["name"].startswith("Frame ") else event.get("tid")
        fields = event["pid"], tid, event.get("ts"), event.get("dur"), event.get("args") or None
        return repr((event["name"], event["ph"], *rounded(fields)))

    ours = [event for event in events if event["args"] != {"name": "Frames"}]
    assert sorted(map(comparable, ours)) == sorted(
        map(comparable, upstream["trace"]["traceEvents"])
    )
