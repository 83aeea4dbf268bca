/* IntelliStream's ConfigMap, which ThreadPerf takes and gives. */

/* A program's own header of this name comes first, wherever it is on the include path. */
#if __has_include_next(<Utils/ConfigMap.hpp>)
#pragma GCC system_header /* Otherwise -Wpedantic warns of the next line. */
#include_next <Utils/ConfigMap.hpp>
#elif !defined(PERFZONE_UTILS_CONFIG_MAP_HPP)
#define PERFZONE_UTILS_CONFIG_MAP_HPP

#include <cassert>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

/* The original has this, and its programs rely on it. */
using namespace std;

namespace INTELLI
{

/* Values by key. Each of the four types has keys of its own. */
class ConfigMap
{
    using Key = const string &;

  public:
    void edit(Key key, uint64_t value) { u64Map[key] = value; }
    void edit(Key key, int64_t value) { i64Map[key] = value; }
    void edit(Key key, double value) { doubleMap[key] = value; }
    void edit(Key key, const string &value) { strMap[key] = value; }

    bool existU64(Key key) const { return u64Map.count(key); }
    bool existI64(Key key) const { return i64Map.count(key); }
    bool existDouble(Key key) const { return doubleMap.count(key); }
    bool existString(Key key) const { return strMap.count(key); }

    bool exist(Key key) const
    {
        return existU64(key) || existI64(key) || existDouble(key) || existString(key);
    }

    /* These throw std::out_of_range if there is no such key. */
    uint64_t getU64(Key key) const { return u64Map.at(key); }
    int64_t getI64(Key key) const { return i64Map.at(key); }
    double getDouble(Key key) const { return doubleMap.at(key); }
    string getString(Key key) const { return strMap.at(key); }

    /* The last argument asks the original for a line in its log, which is not kept here. */
    uint64_t tryU64(Key key, uint64_t usual = 0, bool = false) const
    {
        return existU64(key) ? getU64(key) : usual;
    }

    int64_t tryI64(Key key, int64_t usual = 0, bool = false) const
    {
        return existI64(key) ? getI64(key) : usual;
    }

    double tryDouble(Key key, double usual = 0, bool = false) const
    {
        return existDouble(key) ? getDouble(key) : usual;
    }

    string tryString(Key key, const string &usual = "", bool = false) const
    {
        return existString(key) ? getString(key) : usual;
    }

    map<string, string> getStrMap() const { return strMap; }

    void cloneInto(ConfigMap &other) const
    {
        copyEntries(u64Map, other.u64Map);
        copyEntries(i64Map, other.i64Map);
        copyEntries(doubleMap, other.doubleMap);
        copyEntries(strMap, other.strMap);
    }

    /* A row of headings, and then a row of key, value and type for each entry. */
    string toString(const string &separator = "\t", const string &newLine = "\n") const
    {
        ostringstream rows;
        rows.imbue(locale::classic());
        rows << fixed << "key" << separator << "value" << separator << "type" << newLine;
        writeRows(rows, u64Map, "U64", separator, newLine);
        writeRows(rows, i64Map, "I64", separator, newLine);
        writeRows(rows, doubleMap, "Double", separator, newLine);
        writeRows(rows, strMap, "String", separator, newLine);
        return rows.str();
    }

    bool toFile(const string &path, const string &separator = ",",
                const string &newLine = "\n") const
    {
        ofstream file(path);
        file << toString(separator, newLine) << flush;
        return file.good();
    }

    /* Adds the rows of such a file. Any other row is passed over. */
    bool fromFile(const string &path, const string &separator = ",", const string &newLine = "\n")
    {
        ifstream file(path);
        if (!file)
            return false;
        for (string row; getline(file, row, newLine[0]);) {
            if (!row.empty() && row.back() == '\r')
                row.pop_back();
            size_t first = row.find(separator), last = row.rfind(separator);
            if (first == last)
                continue;
            size_t start = first + separator.size();
            addRow(row.substr(0, first), row.substr(start, last - start),
                   row.substr(last + separator.size()));
        }
        return true;
    }

  protected:
    map<string, uint64_t> u64Map;
    map<string, int64_t> i64Map;
    map<string, double> doubleMap;
    map<string, string> strMap;

  private:
    template <class Map> static void copyEntries(const Map &from, Map &to)
    {
        for (const auto &entry : from)
            to[entry.first] = entry.second;
    }

    template <class Map>
    static void writeRows(ostream &rows, const Map &entries, const char *type,
                          const string &separator, const string &newLine)
    {
        for (const auto &entry : entries)
            rows << entry.first << separator << entry.second << separator << type << newLine;
    }

    void addRow(Key key, const string &value, const string &type)
    {
        istringstream number(value);
        if (type == "U64")
            number >> u64Map[key];
        else if (type == "I64")
            number >> i64Map[key];
        else if (type == "Double")
            number >> doubleMap[key];
        else if (type == "String")
            strMap[key] = value;
    }
};

typedef shared_ptr<ConfigMap> ConfigMapPtr;
#define newConfigMap std::make_shared<INTELLI::ConfigMap>

} // namespace INTELLI

#endif
