/* Sets the players' settings, and reads their counts. */

#include "python/replay/tuning.h"

#include "replay/player.h"

PyObject *pz_py_tune(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned cores, part_blocks, least_blocks;
    if (!PyArg_ParseTuple(args, "III", &cores, &part_blocks, &least_blocks))
        return NULL;
    pz_player_settings = (struct pz_player_settings){cores, part_blocks, least_blocks};
    Py_RETURN_NONE;
}

PyObject *pz_py_counts(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("nnn", (Py_ssize_t)pz_load(&pz_player_counts.blocks_read),
                         (Py_ssize_t)pz_load(&pz_player_counts.parts_joined),
                         (Py_ssize_t)pz_load(&pz_player_counts.parts_refused));
}
