#include "graph/arithmetic.h"
