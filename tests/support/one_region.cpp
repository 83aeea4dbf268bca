// A zone around one of DynoGraph's regions, for the tests of building and deploying.
#include <hooks.h>
#include <perfzone.h>

int main()
{
    PZ_ZONE("main");
    Hooks::getInstance().region_begin("search");
    Hooks::getInstance().traverse_edges(3);
    Hooks::getInstance().region_end();
}
