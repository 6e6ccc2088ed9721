// From groups to a plan: their order, updates in place, steps, and memory.
#pragma once

#include "compile/lower/lower.h"

Plan *make_plan(Fusion *f);

// The groups that are left after merging, producers first and the hoisted ones before all.
GroupList order_groups(Fusion *f);

// Lets updates take over their operand's storage, and feedback its input's, where nothing still needs the old
// bytes. Drops from `order` the copies that this saves.
void update_in_place(Fusion *f, GroupList *order);

// Makes the kernels of steps equal where they differ only in numbers.
void share_kernels(Context *cx, const Target *target, Plan *plan);
void mark_fixed_arguments(const Plan *plan, Kernel *k);

// Gives each arena buffer its offset, and each step the earlier ones whose memory it reuses.
void place_buffers(Context *cx, Plan *plan);

// Fills Plan.faults, and gives each node its number there.
void list_faults(Fusion *f, Plan *plan);
// Sets the step's `bytes` and `operations`.
void measure_step(const Plan *plan, Step *step);
