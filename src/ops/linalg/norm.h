#pragma once

#include "ops/table.h"

// linalg.norm.
Node *lower_linalg_norm(const Call *call);
