"""--torch uses PyTorch's C++ interface only if the installed header has the one that it knows.

The PyTorch here is a stand-in, compiled from such a header, which can so be changed.
"""

import sys
from pathlib import Path

import pytest
from helpers import WITHOUT_SANITIZER, outline, perfzone, run, script, warnings_of

import perfzone as pz
from perfzone.integrations.pytorch.headers import count_scopes

HEADER = """
enum class RecordScope : uint8_t { FUNCTION = 0, B, C, D, E, F, /* more, */ G, NUM_SCOPES };
typedef uint64_t CallbackHandle;
struct ObserverContext { virtual ~ObserverContext() = default; };
struct RecordFunction {
  const char* name() const;
  bool isAsync() const;
  const char* text;
};
class TORCH_API RecordFunctionCallback {
 public:
  using StartCallback = std::unique_ptr<ObserverContext> (*)(const RecordFunction&);
  using EndCallback = void (*)(const RecordFunction&, ObserverContext*);
  bool wantsAll() const { return sampling_prob_ == 1 && scopes_.back() && !needs_outputs_; }

  StartCallback start_;  // It may be {null};
  EndCallback end_;
  double sampling_prob_ = 1.0;
  std::array<bool, static_cast<size_t>(RecordScope::NUM_SCOPES)> scopes_ = {};
  bool needs_inputs_ = false;
  bool needs_outputs_{false};
  bool needs_ids_ = false;
};
CallbackHandle addGlobalCallback(RecordFunctionCallback callback);
CallbackHandle addThreadLocalCallback(RecordFunctionCallback callback);
void removeCallback(CallbackHandle handle);
"""

LIBRARY = """
#include <array>
#include <cstdint>
#include <memory>
#define TORCH_API
namespace at {
#include "include/ATen/record_function.h"
static RecordFunctionCallback added;
const char* RecordFunction::name() const { return text; }
bool RecordFunction::isAsync() const { return false; }
CallbackHandle addGlobalCallback(RecordFunctionCallback callback) { added = callback; return 1; }
CallbackHandle addThreadLocalCallback(RecordFunctionCallback) { return 2; }
void removeCallback(CallbackHandle) { added = {}; }
}
extern "C" void operate(const char* name) {
  at::RecordFunction range{name};
  if (at::added.wantsAll()) at::added.end_(range, at::added.start_(range).get());
}
"""

PACKAGE = """
import ctypes, os, types
__version__ = "9.0"
version = types.SimpleNamespace(cuda=os.environ.get("CUDA"))
_C = types.SimpleNamespace(__file__=os.path.join(__path__[0], "library.so"))
operate = ctypes.CDLL(_C.__file__).operate
from torch import autograd
"""

AUTOGRAD = """
import torch
def backward():
    torch.operate(b"autograd::engine::evaluate_function: Node")
"""

PROGRAM = """
import torch
for _ in range(5):
    torch.autograd.backward()
    torch.operate(b"Optimizer.step#SGD.step")
    if "own" in sys.argv:
        print(pz.frame())
"""
STEP = [
    "autograd::backward",
    "autograd::backward/autograd::engine::evaluate_function: Node",
    "Optimizer.step#SGD.step",
]

HEADER_PATH = Path("torch/include/ATen/record_function.h")


def write_header(text):
    HEADER_PATH.parent.mkdir(parents=True, exist_ok=True)
    HEADER_PATH.write_text(text)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    root = tmp_path_factory.mktemp("library")
    (root / HEADER_PATH).parent.mkdir(parents=True)
    (root / HEADER_PATH).write_text(HEADER)
    (root / "torch/library.cpp").write_text(LIBRARY)
    flags = "-std=c++17", "-shared", "-fPIC", "-o", "library.so"
    run(["c++", *flags, "torch/library.cpp"], cwd=root, env=WITHOUT_SANITIZER)
    return root / "library.so"


@pytest.fixture
def torch(library):
    write_header(HEADER)
    Path("torch/library.so").symlink_to(library)
    Path("torch/__init__.py").write_text(PACKAGE)
    Path("torch/autograd.py").write_text(AUTOGRAD)


def record(*options, arguments=(), env=None):
    result = perfzone("run", "--torch", *options, "-o", "rec", script(PROGRAM), *arguments, env=env)
    return pz.load("rec"), result


def test_ranges_become_zones_and_steps_frames(torch):
    rec, result = record()
    assert outline(rec) == STEP * 5
    assert len(rec.frames().times_ms()) == 3
    assert warnings_of(rec) == []
    assert "launch" not in result.stderr


def test_a_program_keeps_the_numbers_of_its_own_frames(torch):
    _, result = record(arguments=["own"])
    assert result.stdout.split() == ["0", "1", "2", "3", "4"]


def test_the_report_says_that_times_on_a_gpu_are_those_of_launches(torch):
    record(env={"CUDA": "13.0"})
    assert "the time to launch" in " ".join(perfzone("report", "rec").stdout.split())


def test_operators_are_recorded_though_shapes_cannot_be(torch):
    rec, _ = record("--capture", "shapes")
    assert outline(rec) == STEP * 5
    (warning,) = warnings_of(rec)
    assert warning.startswith("shapes are not captured from PyTorch 9.0: ")


def replace_library():
    Path("torch/library.so").unlink()
    source = "void operate(void) {}"
    command = "cc", "-shared", "-xc", "-", "-o", "torch/library.so"
    run(command, input=source, env=WITHOUT_SANITIZER)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (HEADER_PATH.unlink, "No such file"),
        (lambda: write_header(HEADER.replace("double", "float")), "has other members"),
        (replace_library, "undefined symbol: _ZN2at17addGlobalCallback"),
    ],
)
def test_another_interface_is_left_alone_with_a_warning(torch, spoil, cause):
    spoil()
    rec, _ = record()
    assert outline(rec) == ["autograd::backward"] * 5
    (warning,) = warnings_of(rec)
    assert warning.startswith("--torch records no operators")
    assert cause in warning


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("std::unique_ptr<ObserverContext> (*)", "std::shared_ptr<ObserverContext> (*)"),
        ("const char* name()", "std::string_view name()"),
        ("uint64_t CallbackHandle", "Handle CallbackHandle"),
        ("  EndCallback end_;", "  EndCallback end_;\n  int priority_;"),
        ("  EndCallback end_;", "  EndCallback end_;\n  std::function<bool()> filter_{};"),
        ("RecordFunctionCallback {", "RecordFunctionCallback : public Base {"),
        (" public:", " public:\n  virtual void run();"),
        (" public:", " public:\n  ~RecordFunctionCallback();"),
        (" public:", " public:\n  RecordFunctionCallback(const RecordFunctionCallback& other);"),
        ("B, C, D", "B, C = 40, D"),
        ("B, C, D", "B"),
        ("B, C, D", ", ".join("BCDHIJKLMN")),
    ],
)
def test_a_change_to_the_header_is_noticed(old, new):
    write_header(HEADER)
    assert count_scopes("torch/include") == 7
    write_header(HEADER.replace(old, new))
    with pytest.raises(ValueError, match=r"lacks|other"):
        count_scopes("torch/include")


def test_a_dynamo_that_is_too_old_for_marks_gives_no_message():
    Path("torch/_dynamo").mkdir(parents=True)
    for name in ("__init__", "_dynamo/decorators"):
        Path(f"torch/{name}.py").touch()
    Path("torch/_dynamo/__init__.py").write_text("from . import decorators")
    assert run([sys.executable, script("import torch._dynamo")]).stderr == ""
