// Everything but the Eigen views, which are slow to compile: <loadcombine/core/eigen_views.h>.
#pragma once

#include "loadcombine/core/cpu_context.h"
#include "loadcombine/core/cuda_context.h"
#include "loadcombine/core/device_registry.h"
#include "loadcombine/core/error.h"
#include "loadcombine/core/version.h"
#include "loadcombine/kernels/load_combine.h"
#include "loadcombine/kernels/registry.h"
#include "loadcombine/kernels/save_combine.h"
#include "loadcombine/serialize/load.h"
#include "loadcombine/serialize/load_into.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/serialize/save.h"
#include "loadcombine/serialize/stream.h"
#include "loadcombine/vocab/unicode.h"
