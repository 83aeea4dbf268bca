"""The zones and tags of perfzone.hpp."""

from pathlib import Path

from helpers import compiled, outline, perfzone, row, rows, run

import perfzone as pz

ZONES = """\
    #include <perfzone.hpp>
    #include <string_view>
    #include <vector>

    enum class Mode { fast = 7 };

    template <class Rows> static void solve(Rows rows)
    {
        PZ_FUNCTION_ZONE();
        perfzone::tag("rows", rows);
    }

    int main()
    {
        PZ_FUNCTION_ZONE();
        {
            perfzone::Zone made("made " + std::to_string(1));
            solve(-3);
            perfzone::Zone view(std::string_view("view, and no more").substr(0, 4));
            perfzone::tag("large", UINT64_MAX), perfzone::tag("size", sizeof(char));
            perfzone::tag("load", 1.5f), perfzone::tag("on", true);
            perfzone::tag("mode", Mode::fast), perfzone::tag(std::string("text"), "a");
            perfzone::tag("long", std::string_view(std::string(301, 'x')).substr(1));
        }
        perfzone::Zone early(__func__);
        early.end(), early.end();
        std::vector<perfzone::Zone> kept;
        kept.emplace_back("outer"), kept.emplace_back("inner");
        solve(2u);
        kept.pop_back();
    }
"""


def test_zones_take_any_text_and_tags_any_number():
    program = compiled(ZONES, "-std=c++17", name="program.cpp")
    report = perfzone("run", "-o", "rec", "--", program).stderr
    rec = pz.load("rec")
    assert [path.removeprefix("main") for path in outline(rec)] == [
        "",
        "/made 1",
        "/made 1/solve",
        "/made 1/view",
        "/main",
        "/outer",
        "/outer/inner",
        "/outer/inner/solve",
    ]
    assert [call["tag.rows"] for call in rows(rec, "solve")] == [-3, 2]
    assert "program.cpp:9" in report
    assert "program.cpp:17" in report
    tags = {key[4:]: value for key, value in row(rec, "view").items() if key.startswith("tag.")}
    assert tags == {
        "large": 2**64 - 1,
        "size": 1,
        "load": 1.5,
        "on": True,
        "mode": 7,
        "text": "a",
        "long": "x" * 300,
    }


def test_one_file_of_a_program_can_have_its_zones_compiled_away():
    function = '#include <perfzone.hpp>\nvoid %s() { perfzone::Zone zone("%s"); }\n'
    Path("other.cpp").write_text(function % ("shown", "shown"))
    source = "#define PERFZONE_DISABLE\n" + function % ("hidden", "hidden")
    source += "void shown(); int main() { hidden(), shown(); }"
    run([compiled(source, "other.cpp", "-O0", name="main.cpp")], env={"PERFZONE_OUTPUT": "rec"})
    assert outline(pz.load("rec")) == ["shown"]
