/* LibAMM's ThreadPerfPAPI class, which here needs no PAPI. */

/* A program's own header of this name comes first, wherever it is on the include path. */
#if __has_include_next(<Utils/ThreadPerfPAPI.hpp>)
#pragma GCC system_header /* Otherwise -Wpedantic warns of the next line. */
#include_next <Utils/ThreadPerfPAPI.hpp>
#elif !defined(PERFZONE_UTILS_THREAD_PERF_PAPI_HPP)
#define PERFZONE_UTILS_THREAD_PERF_PAPI_HPP

#include <Utils/ThreadPerf.hpp>

/* The presets that the kernel has a generic event for, with PAPI's codes. If the program has
 * included papi.h, they are its macros. */
#ifndef PAPI_TOT_INS
enum : int {
    PAPI_BR_MSP = INT32_MIN + 0x2e,
    PAPI_TOT_INS = INT32_MIN + 0x32,
    PAPI_LD_INS = INT32_MIN + 0x35,
    PAPI_SR_INS = INT32_MIN + 0x36,
    PAPI_BR_INS = INT32_MIN + 0x37,
    PAPI_TOT_CYC = INT32_MIN + 0x3b,
    PAPI_REF_CYC = INT32_MIN + 0x6b,
};
#endif

namespace INTELLI
{

/* As in the original, it counts the thread that starts it, on any CPU, and nothing by default. */
class ThreadPerfPAPI : public ThreadPerf
{
  public:
    ThreadPerfPAPI() = default;
    ThreadPerfPAPI(int) {}

    /* The event is a preset's name, a vendor's event, or any other that perfzone knows. */
    void addPapiTag(std::string label, std::string event) { addPairOnce(PerfPair(event, label)); }
    void addPapiTag(std::string label, int code) { addPapiTag(label, presetName(code)); }

    void setPerfList() override {}

    void initEventsByCfg(ConfigMapPtr config) override
    {
        if (isOn(config, "perfUseExternalList"))
            addList(config->tryString("perfListSrc", "perfLists/perfList.csv"));
        /* Each of these labels is also a spelling of its event. */
        static const char *const labelsByKey[][2] = {
            {"perfInstructions", "instructions"},
            {"perfCycles", "cpuCycle"},
            {"perfMemRead", "memRead"},
            {"perfMemWrite", "memWrite"},
            {"perfX64InstructionStall", "instructionStall"},
        };
        for (const auto &row : labelsByKey)
            if (isOn(config, row[0]))
                addPapiTag(row[1], row[1]);
    }

    void start() override
    {
        countThisThread();
        ThreadPerf::start();
    }

  private:
    static bool isOn(const ConfigMapPtr &config, const char *key)
    {
        return config && (config->tryU64(key, 0) || config->tryI64(key, 0));
    }

    static std::string presetName(int code)
    {
        static const std::map<int, const char *> names = {
            {PAPI_BR_MSP, "PAPI_BR_MSP"},   {PAPI_TOT_INS, "PAPI_TOT_INS"},
            {PAPI_LD_INS, "PAPI_LD_INS"},   {PAPI_SR_INS, "PAPI_SR_INS"},
            {PAPI_BR_INS, "PAPI_BR_INS"},   {PAPI_TOT_CYC, "PAPI_TOT_CYC"},
            {PAPI_REF_CYC, "PAPI_REF_CYC"},
        };
        if (names.count(code))
            return names.at(code);
        char unknown[32];
        snprintf(unknown, sizeof unknown, "PAPI_%#x", static_cast<unsigned>(code));
        return unknown;
    }

    void addList(const std::string &path)
    {
        ConfigMap list;
        if (!list.fromFile(path))
            warnOnce("cannot read the list of events " + path + "; set perfListSrc");
        else if (list.getStrMap().empty())
            warnOnce("found no events in " + path +
                     "; give it rows such as loads,PAPI_LD_INS,String");
        for (const auto &row : list.getStrMap())
            addPapiTag(row.first, row.second);
    }
};

typedef std::shared_ptr<ThreadPerfPAPI> ThreadPerfPAPIPtr;
#define newThreadPerfPAPI std::make_shared<INTELLI::ThreadPerfPAPI>

} // namespace INTELLI

#endif
